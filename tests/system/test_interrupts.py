"""Ctrl-C while a command starts ends it with status 130 and no traceback."""

import subprocess
import sys

import pytest

from tests.runner.toy import ROOT, Toy
from tests.servers import MANAGE, installation

RUN = ["--kernel", "toy", "--case", "small"]
ENTRY_POINTS = {
    "python -m runner": [sys.executable, "-m", "runner", *RUN],
    "manage.py": [*MANAGE, "run_benchmarks", *RUN],
    "kernel-zoo": [
        *(sys.executable, "-c", "from leaderboard.site.manage import main; main()"),
        *("run_benchmarks", *RUN),
    ],
}
# A real SIGINT, sent when the first function that fits the condition is called.
INTERRUPTER = """
import os, signal, sys

def watch(frame, event, _):
    module, function = frame.f_globals.get("__name__"), frame.f_code.co_name
    if event == "call" and ({condition}):
        sys.setprofile(None)
        os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.setprofile(watch)
"""
MOMENTS = {
    "first imports": "module == 'argparse'",
    "importing NumPy": "module == 'numpy._core.multiarray'",
    "a callback of importlib": "function == 'cb' and 'numpy' in sys.modules",
    "creating a class": "function == '__set_name__' and 'numpy' in sys.modules",
    "parsing the flags": "function == 'parse_args'",
    "looking for a GPU": "(module, function) == ('runner.isolation', 'receive')",
}


def interrupting(folder, condition):
    (folder / "sitecustomize.py").write_text(INTERRUPTER.format(condition=condition))
    return {"PYTHONPATH": f"{folder}:{ROOT}"}


@pytest.mark.parametrize(
    ("entry_point", "moment"),
    [
        *(("python -m runner", moment) for moment in MOMENTS),
        ("manage.py", "importing NumPy"),
        ("manage.py", "looking for a GPU"),
        ("kernel-zoo", "first imports"),
        ("kernel-zoo", "parsing the flags"),
    ],
)
def test_it_ends_quietly(tmp_path, entry_point, moment):
    env = Toy.create(tmp_path).env | interrupting(tmp_path, MOMENTS[moment])
    done = subprocess.run(ENTRY_POINTS[entry_point], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "Interrupted.\n")


def test_the_database_is_usable_after_an_interrupt_in_a_migration(tmp_path):
    env = interrupting(tmp_path, "function == 'record_applied'")
    with installation(tmp_path, empty=True) as zoo:
        done = zoo.manage("create_token", "first", check=False, **env)
        assert (done.returncode, done.stdout, done.stderr) == (130, "", "Interrupted.\n")
        assert zoo.token
