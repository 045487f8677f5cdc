"""A backward case on a GPU, behind the blocking kernel."""

from importlib.util import find_spec

import pytest

from runner.cli import import_kernels, run_benchmarks
from tests.runner.conftest import command, write
from tests.runner.pytorch.test_backward import SCALE, TRITON

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not find_spec("triton"), reason="install triton")]


def test_a_backward_pass_is_checked_and_timed_on_our_stream(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_KERNEL_PATH", str(tmp_path / "kernels"))
    problem = write(tmp_path / "scale.py", SCALE)
    assert command(import_kernels, problem, "--into", tmp_path / "kernels").status == 0
    flags = ["--kernel", "scale", "--device", "cuda:0", "--output", "-", "--no-upload"]
    for name in ("eager", "compiled", write(tmp_path / "mine.py", TRITON)):
        flags += ["--implementation", name]
    ran = command(run_benchmarks, *flags, "--case", "rows4-backward")
    found = {name: each["cases"][0]["accept_reason"] for name, each in ran.documents.items()}
    assert found == dict.fromkeys(("eager", "compiled", "mine"), "ok")
    assert "waits for the GPU" not in ran.err
