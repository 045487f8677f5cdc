"""The line that an alert gives, run by a shell in a real repository."""

import html
import json
import os
import subprocess
import sys
from argparse import ArgumentParser

import pytest

from leaderboard.alerts.analysis import analyse_changes
from leaderboard.ingest.upload import ingest
from runner.cli import run_benchmarks
from tests.conftest import ROOT
from tests.leaderboard.alerts.runs import FAILS, document
from tests.repositories import commit_all, git
from tests.runner.programs.folders import write_program
from tests.runner.toy import HONEST, Toy


def line_of(client):
    [alert] = client.get("/api/v1/alerts/").json()["results"]
    if line := alert["bisect_command"]:
        assert line in html.unescape(client.get(f"/alerts/{alert['id']}/").text)
    return line


def bisect(line, repository, env):
    """The commit that it blames."""
    program = repository.parent / "bin" / "kernel-zoo"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {sys.executable} {ROOT}/manage.py "$@"\n')
    program.chmod(0o755)
    env = env | {"PATH": f"{program.parent}{os.pathsep}{env['PATH']}"}
    done = subprocess.run(line, shell=True, cwd=repository, env=env, capture_output=True, text=True)
    assert "is the first bad commit" in done.stdout, done.stdout + done.stderr
    return git(repository, "rev-parse", "refs/bisect/bad")


def test_it_finds_the_commit_that_made_a_file_slower(client, account, tmp_path, monkeypatch):
    toy, repository = Toy.create(tmp_path), tmp_path / "project"
    monkeypatch.setenv("ZOO_KERNEL_PATH", toy.env["ZOO_KERNEL_PATH"])
    parser, output = ArgumentParser(), tmp_path / "run.json"
    run_benchmarks.add_arguments(parser)

    def commit(pause_s):
        toy.write("project/our ops/mine", f"time.sleep({pause_s}); {HONEST}")
        return commit_all(repository)

    def upload(times):
        flags = [
            "--kernel=toy",
            "--device=cpu",
            "--case=small",
            "--no-upload",
            f"--output={output}",
        ]
        mine = f"--implementation={repository}/our ops/mine.py"
        assert run_benchmarks.run(parser.parse_args([*flags, mine])) == 0
        for number in range(times):
            repeat = json.loads(output.read_text()) | {"turns_id": str(number)}
            ingest(json.dumps(repeat).encode(), account)

    # The commit between is ten times as fast as the good one, so that noise cannot blame it.
    commit(0.001)
    upload(4)
    commit(0)
    culprit, _ = commit(0.01), commit(0.01)
    upload(2)
    analyse_changes()
    assert bisect(line_of(client), repository, toy.env) == culprit


def test_for_a_folders_own_program_the_shell_need_not_know_the_kernel(client, trunk, tmp_path):
    repository, file = tmp_path / "project", "our kernels/saxpy/benchmark.py"

    def commit(told):
        write_program(
            (repository / file).parent, f"print({json.dumps(document(0, {'a': told}))!r})"
        )
        return commit_all(repository)

    good, _, culprit, bad = map(commit, (1, 2, FAILS, FAILS))
    trunk.add({"a": 1}, commit={"id": good}, environment={"source_file": file})
    trunk.add({"a": FAILS}, commit={"id": bad}, environment={"source_file": file})
    env = os.environ | {"ZOO_KERNEL_PATH": "", "ZOO_DATA_DIR": str(tmp_path / "data")}
    assert bisect(line_of(client), repository, env) == culprit


def test_for_another_tool_it_compares_with_the_last_good_run(client, trunk, tmp_path, live_server):
    (repository := tmp_path / "project").mkdir()

    def commit(told):
        (repository / "results").write_text(told and json.dumps(document(0, {"a": told})))
        return commit_all(repository)

    # The second cannot be tested, and is skipped.
    good, _, _, culprit, bad = map(commit, (1, "", 1, FAILS, FAILS))
    trunk.add({"a": 1}, commit={"id": good})
    trunk.add({"a": FAILS}, commit={"id": bad})
    env = os.environ | {"BENCHMARK": "cat results", "ZOO_SERVER": live_server.url}
    assert bisect(line_of(client), repository, env) == culprit


@pytest.mark.parametrize(
    ("commit", "file"), [("v2; reboot", "a.py"), ("0000000", "a.py"), ("1234567", "\x03reboot\n")]
)
def test_there_is_no_line_without_a_range_or_with_unsafe_text(client, trunk, commit, file):
    trunk.add({"a": 1})
    trunk.add({"a": FAILS}, commit={"id": commit}, environment={"source_file": file})
    assert line_of(client) is None
