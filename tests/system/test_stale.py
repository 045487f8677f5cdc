"""`--stale`, branches and tuned values, against a real server."""

import json
import shutil
from dataclasses import asdict
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from runner.cli import run_benchmarks
from runner.records import with_tuning
from tests.repositories import commit_all, git
from tests.runner.conftest import command
from tests.runner.toy import HONEST, Toy
from tests.servers import installation
from zoo.sources import read_implementation

PLAIN = "kernels/toy/implementations/cpu/plain"
BOTH = ["small", "large"]


@pytest.fixture
def lab(tmp_path, monkeypatch):
    toy = Toy.create(tmp_path / "project")
    with installation(tmp_path / "server", ZOO_KERNEL_PATH=toy.env["ZOO_KERNEL_PATH"]) as zoo:
        zoo.start()
        lab = SimpleNamespace(toy=toy, zoo=zoo)
        env = {"ZOO_SERVER": zoo.url, "ZOO_TOKEN": zoo.token, "PYTHONDONTWRITEBYTECODE": "1"}
        for name, value in (toy.env | env).items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(toy.root)

        def run(*arguments, status=0):
            flags = ("--kernel", "toy", "--device", "cpu", "--output", "-")
            ran = command(run_benchmarks, *flags, *arguments)
            assert ran.status == status, ran.err
            lab.said, lab.documents = ran.err, [json.loads(line) for line in ran.out.splitlines()]
            return {
                document["implementation"]["name"]: [c["test_case_id"] for c in document["cases"]]
                for document in lab.documents
            }

        lab.run = run
        yield lab


def score_s(lab):
    entries = lab.zoo.get("leaderboard", kernel="toy")["entries"]
    return next(entry["score"] for entry in entries if entry["implementation"] == "plain")


def test_stale_runs_only_what_the_board_lacks(lab):
    lab.toy.write("kernels/toy/implementations/cpu/picky", prepare="raise NotImplementedError")
    assert lab.run("--stale", "--case", "small") == {"picky": ["small"], "plain": ["small"]}
    assert lab.run("--stale") == {"picky": ["large"], "plain": ["large"]}
    assert lab.run("--stale") == {}
    lab.toy.write(PLAIN, f"{HONEST}  # edited")
    assert lab.run("--stale") == {"plain": BOTH}
    assert lab.run("--stale") == {}


def test_a_commit_that_slows_an_imported_library_is_measured_and_shown(lab):
    toy, library = lab.toy, lab.toy.root / "ours.py"
    toy.write(PLAIN, f"ours.work(); {HONEST}", top=f"sys.path.append('{toy.root}'); import ours")
    toy.write("kernels/toy/implementations/cpu/alone")
    library.write_text("def work(): pass")
    commit_all(toy.root)
    assert lab.run() == lab.run() == {"alone": BOTH, "plain": BOTH}
    assert lab.run("--stale") == {}
    library.write_text("import time\ndef work(): time.sleep(0.01)")
    commit_all(toy.root)
    assert lab.run("--stale") == {"plain": BOTH}
    assert "plain has new software: imported code" in lab.said
    assert score_s(lab) >= 0.01
    assert lab.run("--stale") == {}


def test_a_draft_and_a_branch_leave_the_board_to_main(lab):
    toy, slow = lab.toy, f"time.sleep(0.005); {HONEST}"
    toy.write("kernels/toy/implementations/cpu/rival", f"time.sleep(0.001); {HONEST}")
    (toy.root / ".gitignore").write_text("data\n")
    commit_all(toy.root)
    lab.run()
    team_s = score_s(lab)

    toy.write(PLAIN, slow)
    assert lab.run("--stale") == {"plain": BOTH}
    assert "plain: would have rank 2 of 2" in lab.said
    assert "branch=main" in lab.said
    assert lab.run("--stale") == {}
    lab.run("--implementation", "plain", "--baseline", "git:HEAD", "--case", "small", status=1)
    assert len(lab.zoo.get("leaderboard", kernel="toy")["entries"]) == 2

    git(toy.root, "switch", "-c", "topic")
    for _ in range(2):
        commit_all(toy.root)
        lab.run("--implementation", "plain")
    assert "branch=topic" in lab.said
    assert (score_s(lab), lab.zoo.get("alerts")["results"]) == (team_s, [])

    git(toy.root, "switch", "main")
    git(toy.root, "branch", "-D", "topic")
    lab.run("--implementation", "plain")
    assert "plain: rank 1 of 2" in lab.said
    toy.write(PLAIN, slow)
    lab.run("--implementation", "plain", "--branch", "main")
    assert score_s(lab) >= 0.005


def test_a_board_measured_under_another_driver_is_stale(lab):
    lab.run("--no-upload")
    [document] = lab.documents
    document["environment"]["driver"] = "570.1"
    lab.zoo.upload(document)
    assert lab.run("--stale") == {"plain": BOTH}
    assert "driver unknown (was 570.1)" in lab.said


TUNABLE = {
    "top": "TUNABLES = {'PAUSE_S': [0.005, 0.0]}",
    "run": f"time.sleep(case.tunables['PAUSE_S']); {HONEST}",
}


def tuned_to(lab):
    return [case["accept_reason"] for case in lab.documents[0]["cases"]]


def test_tuned_values_are_reused_until_the_source_changes(lab):
    lab.toy.write(PLAIN, **TUNABLE)
    lab.run()
    assert lab.run("--stale", "--tune") == {"plain": BOTH}
    [document] = lab.documents
    assert lab.run("--stale") == lab.run("--stale", "--tune") == {}

    document["environment"]["numpy"] = "1.0"
    document["ran_at"] = datetime.now(UTC).isoformat()
    lab.zoo.upload(document)
    assert lab.run("--stale") == {"plain": BOTH}
    assert tuned_to(lab) == ["ok, with PAUSE_S=0.0"] * 2
    assert lab.documents[0]["implementation"] == document["implementation"]
    assert score_s(lab) < 0.005

    lab.toy.write(PLAIN, **TUNABLE, prepare="# edited")
    assert lab.run("--stale") == {"plain": BOTH}
    assert "plain was tuned for an earlier source" in lab.said


def test_values_tuned_on_a_draft_are_used_by_a_plain_run_on_another_machine(lab):
    lab.toy.write(PLAIN, **TUNABLE)
    (lab.toy.root / ".gitignore").write_text("data\n")
    commit_all(lab.toy.root)
    lab.toy.write(PLAIN, **TUNABLE, prepare="# edited")
    lab.run("--tune")
    commit_all(lab.toy.root)
    shutil.rmtree(lab.toy.root / "data")
    lab.run()
    assert "plain uses the values that it was tuned to" in lab.said
    assert score_s(lab) < 0.005
    assert lab.run("--stale", "--no-tune") == {"plain": BOTH}
    assert score_s(lab) >= 0.005


def test_a_case_that_ran_with_the_defaults_is_still_tuned_on_request(lab):
    lab.toy.write(PLAIN, **TUNABLE)
    lab.run("--tune", "--case", "small")
    assert lab.run("--stale") == {"plain": ["large"]}
    assert "plain was never tuned for large" in lab.said
    assert lab.run("--stale", "--tune") == {"plain": BOTH}
    assert tuned_to(lab) == ["ok, with PAUSE_S=0.0"] * 2
    assert lab.run("--stale", "--tune") == {}


def test_a_skipped_case_does_not_keep_tuning_stale(lab):
    lab.toy.write(PLAIN, **TUNABLE, prepare="if size == 64: raise NotImplementedError")
    lab.run("--tune")
    assert lab.run("--stale", "--tune") == {}


def test_list_with_stale_shows_only_what_the_board_lacks(lab):
    lab.run("--case", "small")
    with lab.toy.start("--stale", "--list") as process:
        listed = [line.split()[0] for line in process.communicate()[0].splitlines() if line]
    assert ("large" in listed, "small" in listed) == (True, False)


def test_tuned_values_carry_over_from_the_board_of_an_earlier_timing_method(lab):
    lab.toy.write(PLAIN, **TUNABLE)
    lab.run("--tune", "--no-upload")
    shutil.rmtree(lab.toy.root / "data")
    lab.zoo.upload({**lab.documents[0], "timing": "cpu-one-core"})
    assert lab.run("--stale") == {"plain": BOTH}
    assert tuned_to(lab) == ["ok, with PAUSE_S=0.0"] * 2


def test_an_uploaded_value_that_the_source_does_not_declare_is_never_used(lab):
    source = read_implementation("plain", lab.toy.write(PLAIN, **TUNABLE))
    forged = with_tuning(source, {"small": {"PAUSE_S": "anything"}})
    lab.run("--no-upload", "--case", "small")
    lab.zoo.upload({**lab.documents[0], "implementation": asdict(forged)})
    assert lab.run("--stale") == {"plain": BOTH}
    assert tuned_to(lab) == ["ok", "ok"]


def test_an_edited_problem_is_checked_again_and_a_differing_copy_is_refused(lab, tmp_path):
    reference = lab.toy.root / "kernels/toy/reference.py"
    assert lab.run() == {"plain": BOTH}
    reference.write_text(reference.read_text() + "\nEDITED = 1\n")
    assert lab.run("--stale") == {"plain": BOTH}
    assert "plain is checked again" in lab.said
    assert lab.run("--stale") == {}

    copy = Toy.create(tmp_path / "copy")
    (copy.root / "kernels/toy/reference.py").write_text(reference.read_text() + "EDITED = 2\n")
    with copy.start("--stale") as process:
        said = process.communicate()[1]
    assert (process.returncode, "here than on the server" in said) == (2, True)
