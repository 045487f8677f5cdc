"""What the tests of PyTorch on the emulated device share."""

import json
import re
import subprocess
import sys
from functools import cache

import pytest

from runner.devices.discovery import find_devices
from runner.plan import Watcher
from runner.sandbox.limits import Limits
from runner.worker.submitted import run_submitted
from tests.runner.toy import ROOT
from zoo.catalog import load_kernel


def each_check_in(module, package=__package__):
    """A test for each `check_` function of a module. One child runs them all."""
    source = ROOT.joinpath(*package.split("."), f"{module}.py").read_text()

    @cache
    def run():
        command = [sys.executable, "-m", f"{package}.{module}"]
        return subprocess.run(command, capture_output=True, text=True, cwd=ROOT)

    @pytest.mark.parametrize("name", re.findall(r"(?m)^def check_(\w+)", source))
    def test_that(name):
        assert run().returncode == 0, run().stderr
        fault = json.loads(run().stdout)[f"check_{name}"]
        assert fault is None, fault

    return test_that


def check_in_sandbox(toy, name, text):
    """The cases of a check of that file, by their names."""
    job = {"source": {name: text}, "entry": name, "name": "", "check": True, "preset": ""}
    kernel, [device] = load_kernel(toy.folder), find_devices("emulated")
    limits = Limits.from_environment()
    outcome = run_submitted(job, kernel, device, limits, toy.root / "submitted", Watcher())
    return sorted(outcome.submissions[0].cases, key=lambda case: case.id)
