"""What `python -m runner` loads."""

import subprocess
import sys

_LISTING = """
import atexit, runpy, sys
atexit.register(lambda: print(*sys.modules))
runpy.run_module("runner", run_name="__main__")
"""


def test_a_run_that_reads_no_results_loads_no_importer(toy):
    arguments = ["--kernel", "toy", "--device", "cpu", "--case", "small"]
    command = [sys.executable, "-c", _LISTING, *arguments]
    done = subprocess.run(command, env=toy.env, capture_output=True, text=True, check=True)

    loaded = done.stdout.splitlines()[-1].split()
    assert "runner.suite" in loaded
    assert [name for name in loaded if name.startswith(("zoo.importers", "django"))] == []
