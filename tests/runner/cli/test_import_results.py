import io
import json
from argparse import ArgumentParser

import pytest

from runner.cli import import_results
from runner.cli.command import execute
from tests.repositories import commit_all, git
from tests.zoo.importers.reading import FILES, gbench


@pytest.fixture
def run(capsys):
    def run_command(*arguments):
        parser = ArgumentParser()
        import_results.add_arguments(parser)
        status = execute(import_results, parser.parse_args([*map(str, arguments), "--no-upload"]))
        return status, *capsys.readouterr()

    return run_command


def test_it_says_what_it_recognised_and_writes_only_documents_to_stdout(run):
    status, out, err = run(FILES / "nvbench.json", FILES / "triton.csv", "--output", "-")

    assert status == 0
    assert [json.loads(line)["kernel_id"] for line in out.splitlines()] == [
        "scan_bench",
        "triton",
        "triton",
    ]
    assert "nvbench.json: nvbench-json" in err
    assert "device Example GPU: 3 cases, 1 skipped, 1 failed" in err


def test_every_flag_reaches_the_document(run):
    flags = "--kernel k --implementation i --device d --commit c --branch b --timing t"

    _, out, _ = run(FILES / "tvm.csv", *flags.split(), "--ran-at", "2026-01-05", "--output", "-")

    document = json.loads(out)
    assert (document["kernel_id"], document["ran_at"]) == ("k", "2026-01-05T00:00:00Z")
    assert (document["implementation"], document["device"]) == ({"name": "i"}, {"name": "d"})
    assert (document["commit"], document["timing"]) == ({"id": "c", "branch": "b"}, "t")


def test_one_bad_file_stops_all_and_every_bad_one_is_named(run, tmp_path):
    (tmp_path / "empty.csv").touch()
    files = [FILES / "tvm.csv", tmp_path / "empty.csv", tmp_path / "absent.csv", tmp_path]

    status, out, err = run(*files, "--output", "-")

    assert (status, out) == (2, "")
    assert "empty.csv: is empty" in err
    assert err.count("cannot be read") == 2


def test_a_bad_flag_is_named(run):
    status, _, err = run(FILES / "tvm.csv", "--ran-at", "monday")

    assert status == 2
    assert '--ran-at: "monday" is not a time' in err


def test_the_output_never_overwrites_an_input(run, tmp_path):
    path = tmp_path / "run.json"
    path.write_text(json.dumps(gbench()))

    assert run(path, "--output", path)[0] == 2
    assert json.loads(path.read_text()) == gbench()


def test_a_file_s_text_cannot_steer_the_terminal(run, tmp_path):
    path = tmp_path / "run.json"
    path.write_text(json.dumps(gbench({"name": "\x1b[2J", "real_time": 0}, gpu_name="A\x1b[2J")))

    assert "\x1b" not in run(path)[2]


def test_a_dash_reads_stdin(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"--mode=P --ip ic8oc8,0.5")))

    status, out, _ = run("-", "--output", "-")

    assert (status, json.loads(out)["kernel_id"]) == (0, "benchdnn")


def test_an_import_in_a_pull_request_stays_off_the_trunk(run, monkeypatch, tmp_path):
    def branch(*arguments):
        _, out, _ = run(*arguments, "--output", "-")
        return json.loads(out).get("commit", {}).get("branch")

    run(FILES / "tvm.csv", "--branch", "main", "--output", tmp_path / "trunk.jsonl")
    for pushed, recorded in (("topic", "topic"), ("main", None)):
        monkeypatch.setenv("CI_COMMIT_REF_NAME", pushed)
        assert branch(FILES / "tvm.csv") == recorded

    monkeypatch.setenv("CI_MERGE_REQUEST_IID", "7")
    assert branch(FILES / "tvm.csv") == "pull/7"
    assert branch(FILES / "tvm.csv", "--branch", "mine") == "mine"
    assert branch(tmp_path / "trunk.jsonl") == "main"


def test_an_import_is_on_the_branch_of_the_checkout_that_it_was_measured_in(
    run, monkeypatch, tmp_path
):
    def branch(*arguments):
        _, out, _ = run(*arguments, "--output", "-")
        return json.loads(out).get("commit", {}).get("branch")

    table, code = tmp_path / "times.csv", tmp_path / "bench.cu"
    table.write_text("case,time_ms\na,1\n")
    code.write_text("")
    merged = commit_all(tmp_path)
    table.write_text("case,time_ms\na,2\n")
    assert branch(table) is None
    code.write_text("// edited")
    assert branch(table).startswith("main (draft")
    assert branch(table, "--branch", "main") == "main"
    git(tmp_path, "switch", "-c", "topic")
    unmerged = commit_all(tmp_path)
    assert branch(table) == branch(table, "--commit", unmerged) == "topic"
    assert branch(table, "--commit", merged) is branch(table, "--commit", "elsewhere") is None
    assert branch(FILES / "tvm.csv") is None
    monkeypatch.chdir(tmp_path)
    assert branch(FILES / "tvm.csv") == "topic"


def test_a_table_s_reading_is_printed_and_the_flags_for_it_are_heeded(run):
    flags = [
        "--columns",
        "ignore=status",
        "--kernel-from",
        "dtype",
        "--implementation-from",
        "backend",
    ]

    _, _, out = run(FILES / "table.csv", *flags)

    assert "column median_ms: time in ms\n" in out
    assert "column dtype: kernel\n" in out
    assert "kernel fp32, implementation naive, device unknown: 1 case\n" in out


def test_runs_that_are_named_after_their_files_get_one_hint(run, tmp_path):
    for name in ("monday.json", "tuesday.json"):
        (tmp_path / name).write_text(json.dumps(gbench()))

    assert run(*tmp_path.iterdir())[2].count("one history, pass --implementation") == 1
    assert "hint" not in run(*tmp_path.iterdir(), "--implementation", "mine")[2]
