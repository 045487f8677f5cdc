"""Each child takes seconds to import PyTorch, so these tests share folders, runs and children."""

import io
from argparse import ArgumentParser
from contextlib import redirect_stderr, redirect_stdout
from importlib.util import find_spec

import pytest

from runner.cli.command import execute
from tests.runner.conftest import Ran


@pytest.fixture(autouse=True, scope="session")
def pytorch():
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
