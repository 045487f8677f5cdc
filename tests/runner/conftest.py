import io
import json
from argparse import ArgumentParser
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib.util import find_spec

import pytest

from runner.cli import run_benchmarks
from runner.cli.command import execute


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
def run_toy(toy, capsys):
    """Runs a command on the toy kernel, in this process."""

    def run(*arguments, module=run_benchmarks):
        parser = ArgumentParser()
        module.add_arguments(parser)
        device = ["--device", "cpu"] if module is run_benchmarks else []
        options = parser.parse_args(["--kernel", "toy", *device, *map(str, arguments)])
        return Ran(execute(module, options), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def pytorch():
    """Each child takes seconds to import it, so its tests share folders, runs and children."""
    if find_spec("torch") is None:
        pytest.skip("install requirements/torch.txt")


def command(module, *arguments):
    parser, out, err = ArgumentParser(), io.StringIO(), io.StringIO()
    module.add_arguments(parser)
    with redirect_stdout(out), redirect_stderr(err):
        status = execute(module, parser.parse_args(list(map(str, arguments))))
    return Ran(status, out.getvalue(), err.getvalue())


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_KERNEL_PATH", str(tmp_path / "kernels"))
    monkeypatch.setenv("ZOO_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "kernels"
