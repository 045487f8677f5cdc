import json
import os
import shlex
import subprocess
import sys
from argparse import Namespace

import pytest

from runner.cli import new_kernel
from runner.cli.command import execute
from tests.conftest import ROOT
from zoo.catalog import find_kernel


def create(name, into):
    return execute(new_kernel, Namespace(torch=False, name=name, into=str(into)))


def test_the_printed_commands_pass_on_the_new_folder(tmp_path):
    # With no GPU visible, the last command runs on the CPU on every machine.
    env = os.environ | {"ZOO_DATA_DIR": str(tmp_path / "data"), "CUDA_VISIBLE_DEVICES": ""}
    env.pop("DATABASE_URL", None)

    def manage(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    printed = manage(ROOT / "manage.py", "new_kernel", "my-op.2", "--into", "it's new/kernels")
    export, emulated, audit, measured = (
        shlex.split(line) for line in printed.splitlines() if line.startswith("  ")
    )
    assert export == ["export", f"ZOO_KERNEL_PATH={tmp_path.resolve()}/it's new/kernels"]
    env["ZOO_KERNEL_PATH"] = export[1].partition("=")[2]
    assert "Every mutant is caught" in manage(*audit)
    for command, implementation in ((emulated, "simple"), (measured, "numpy")):
        document = json.loads(manage(*command, "--output", "-"))
        assert document["kernel_id"] == "my-op.2"
        assert document["implementation"]["name"] == implementation
        assert [case["correctness"] for case in document["cases"]] == ["passed"] * 3


def test_the_folder_is_the_only_thing_written_and_bears_its_name(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ZOO_KERNEL_PATH", str(tmp_path))
    assert create("mine", tmp_path) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]
    assert find_kernel("mine").title == "mine"
    assert "export" not in capsys.readouterr().out


def test_the_printed_path_keeps_the_folders_already_on_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ZOO_KERNEL_PATH", "/elsewhere")
    assert create("mine", tmp_path) == 0
    assert f"ZOO_KERNEL_PATH={tmp_path.resolve()}:/elsewhere\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    "name", ["", ".", "..", "../up", "a/b", "a b", "naïve", "-x", ".hidden", "a\n", "x" * 101]
)
def test_a_bad_name_is_refused(name, tmp_path, capsys):
    assert create(name, tmp_path / "kernels") == 2
    assert "cannot name a kernel" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "into", "message"),
    [
        ("nms", ".", 'there is a kernel "nms" already'),
        ("taken", ".", "taken exists already"),
        ("mine", "taken/notes.txt", "is not a folder"),
        ("mine", "a:b", "cannot go on ZOO_KERNEL_PATH"),
    ],
)
def test_nothing_is_replaced_hidden_or_put_out_of_reach(name, into, message, tmp_path, capsys):
    notes = tmp_path / "taken" / "notes.txt"
    notes.parent.mkdir()
    notes.write_text("mine")
    assert create(name, tmp_path / into) == 2
    assert message in capsys.readouterr().err
    assert sorted(tmp_path.rglob("*")) == [notes.parent, notes]
    assert notes.read_text() == "mine"
