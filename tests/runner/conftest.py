import json
from argparse import ArgumentParser
from dataclasses import dataclass

import pytest

from runner.cli import run_benchmarks
from runner.cli.command import execute
from tests.runner.toy import Toy


@dataclass(frozen=True)
class Ran:
    status: int
    out: str
    err: str

    @property
    def documents(self):
        """From `--output -`, by implementation."""
        return {d["implementation"]["name"]: d for d in map(json.loads, self.out.splitlines())}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    made = Toy.create(tmp_path)
    for name in ("ZOO_KERNEL_PATH", "ZOO_DATA_DIR"):
        monkeypatch.setenv(name, made.env[name])
    return made


@pytest.fixture
def run_toy(toy, capsys):
    """Runs a command on the toy kernel, in this process."""

    def run(*arguments, module=run_benchmarks):
        parser = ArgumentParser()
        module.add_arguments(parser)
        device = ["--device", "cpu"] if module is run_benchmarks else []
        options = parser.parse_args(["--kernel", "toy", *device, *map(str, arguments)])
        return Ran(execute(module, options), *capsys.readouterr())

    return run
