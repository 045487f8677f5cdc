"""`export_kernels`, against a real server: which entry each case gets."""

import itertools
import json

import pytest

from runner.cli import export_kernels
from runner.devices.cpu_name import cpu_name
from tests.payloads import case_payload, payload
from tests.runner.conftest import command, write
from tests.runner.exporting.packages import use
from tests.runner.toy import Toy
from tests.servers import installation
from zoo.catalog import find_kernel

_days = itertools.count(1)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    toy = Toy.create(tmp_path / "project")
    with installation(tmp_path / "server", ZOO_KERNEL_PATH=toy.env["ZOO_KERNEL_PATH"]) as zoo:
        zoo.start()
        for name, value in (toy.env | {"ZOO_SERVER": zoo.url, "ZOO_TOKEN": zoo.token}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(tmp_path)
        yield zoo


def store(zoo, name, small_s, large_s, token=None, files=None, **more):
    """A time of None is a failure."""
    wrong = {"correctness": "failed", "accept": False}
    cases = [
        case_payload(
            case.name, time_s or 1, fingerprint=case.fingerprint, **{} if time_s else wrong
        )
        for case, time_s in zip(find_kernel("toy").cases, (small_s, large_s), strict=False)
    ]
    source = {f"{name}.py": f"# {name}"} if files is None else files
    document = payload(
        kernel_id="toy",
        ran_at=f"2026-01-{next(_days):02}T00:00:00Z",
        implementation={"name": name, "source": source},
        device={"name": cpu_name(), "kind": "cpu"},
        cases=cases,
        **more,
    )
    status, answer = zoo.upload(document, token)
    assert status == 201, answer
    return answer["id"]


def export(*flags, status=0):
    ran = command(export_kernels, "--kernel", "toy", "--into", "out/fast", *flags)
    assert ran.status == status, ran.err
    return ran


def winners(tmp_path):
    table = json.loads((tmp_path / "out/fast/kernels.json").read_text())["kernels"]["toy"]
    return [
        [chosen["forward"]["file"] for chosen in case["winners"].values()]
        for case in table["cases"]
    ]


def test_each_case_gets_the_fastest_entry_that_is_right_trusted_and_beyond_noise(lab, tmp_path):
    store(lab, "tie", 0.99, 0.99)
    assert "its baseline has no time" in export().err
    store(lab, "plain", 1, 1)
    assert "no entry is faster than the baseline beyond noise" in export().err
    assert winners(tmp_path) == [[], []]
    tuned = json.dumps({"small": {"BLOCK": 64}})
    mine = store(lab, "mine|*", 0.5, 2, files={"mine.py": "#", "tunables.json": tuned})
    store(lab, "wrong", 0.01, None)
    store(lab, "outside", 0.1, 0.1, environment={"imported_code": "ours (12ab)"})
    store(lab, "hidden", 0.1, 0.1, files={})
    store(lab, "escapes", 0.1, 0.1, files={"a.py": "#", "../../b.py": "#"})
    store(
        lab,
        "theirs",
        0.2,
        0.2,
        lab.manage("create_token", "ci", "--account", "other").stdout.split()[-1],
    )
    said = export().err
    assert winners(tmp_path) == [["mine.py"], []]
    for why in ("neither yours nor verified", "outside its folder", "no source", "not a file name"):
        assert why in said
    readme = (tmp_path / "out/fast/README.md").read_text()
    assert f"| mine\\|\\* | local | 2.00× | self-reported | BLOCK=64 | {mine} |" in readme
    assert f"({lab.url}/submissions/{mine}/)" in readme
    assert "The reference takes these cases: large." in readme
    assert (
        use(tmp_path / "out", "import fast; print(*fast.__all__)", ["torch"]).split()[-1] == "toy"
    )

    export("--any-account", "--device", "cpu")
    assert winners(tmp_path) == [["theirs.py"], ["theirs.py"]]
    assert 'no result is from a device "H100"' in export("--device", "H100", status=2).err
    notes = write(tmp_path / "out/fast/notes.txt", "mine")
    assert "holds notes.txt, which no export wrote" in export(status=2).err
    assert notes.read_text() == "mine"


def test_a_winner_must_have_run_every_case_that_a_call_could_be(lab, tmp_path):
    file = find_kernel("toy").path / "cases.json"
    small, large = json.loads(file.read_text())["cases"]
    other = small | {"name": "other", "ranked": False}
    ones = {"data": {"kind": "constant", "value": 1}}
    other["inputs"] = {n: t | ones if t["shape"] else t for n, t in small["inputs"].items()}
    file.write_text(json.dumps({"cases": [small, large, other]}))
    store(lab, "plain", 1, 1)
    store(lab, "mine", 0.5, 0.5)
    assert "has not run other" in export().err
    assert winners(tmp_path) == [[], ["mine.py"]]
