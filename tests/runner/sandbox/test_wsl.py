"""The sandbox on a host that is laid out as WSL2 is, which an outer bubblewrap makes."""

import shutil
import subprocess
from pathlib import Path

import pytest

from runner.sandbox.box import Gpu, bubblewrap_command

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="install bubblewrap")


@pytest.mark.parametrize(("with_gpus", "seen"), [(True, "driver\nnode\n"), (False, "driver\n")])
def test_only_a_gpu_job_gets_the_node_and_the_driver_shows_below_usr(tmp_path, with_gpus, seen):
    (tmp_path / "libcuda.so.1").write_text("driver\n")
    host = ["bwrap", "--dev-bind", "/", "/", "--dev", "/dev", "--dev-bind", "/dev/null", "/dev/dxg"]
    host += ["--ro-bind", tmp_path, "/usr/local"]
    system = list(filter(Path.exists, map(Path, ("/usr", "/bin", "/lib", "/lib64"))))
    sandbox = bubblewrap_command(system, [], Gpu(0, "").nodes() if with_gpus else ())
    script = "cat /usr/local/libcuda.so.1; test -c /dev/dxg && : >/dev/dxg && echo node"
    done = subprocess.run([*host, *sandbox, "sh", "-c", script], capture_output=True, text=True)
    assert done.stdout == seen, done.stderr
