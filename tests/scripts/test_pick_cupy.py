import re

import pytest

from scripts import pick_cupy
from scripts.pick_cupy import lock_file
from tests.conftest import ROOT
from tests.runner.devices.pretend_gpu import Driver


@pytest.mark.parametrize(
    ("cuda_version", "wheel", "has_toolkit"),
    [
        (0, "cupy-cuda13x", False),
        (11080, "cupy-cuda13x", False),
        (12040, "cupy-cuda12x", True),
        (13000, "cupy-cuda13x", True),
        (14000, "cupy-cuda13x", True),
    ],
)
def test_the_lock_file_fits_the_driver(cuda_version, wheel, has_toolkit):
    pins = (ROOT / lock_file(cuda_version)).read_text()
    assert f"{wheel}==" in pins
    assert ("nvidia-cublas" in pins) == has_toolkit


@pytest.mark.parametrize(
    ("driver", "name"),
    [
        (None, "no-gpu"),
        (Driver(version=11080, capabilities=[61]), "no-gpu"),
        (Driver(version=12040, capabilities=[90]), "cuda12"),
        (Driver(capabilities=[61]), "cuda12"),
        (Driver(capabilities=[70]), "cuda12"),
        (Driver(capabilities=[90, 61]), "cuda12"),
        (Driver(capabilities=[75]), "cuda13"),
        (Driver(capabilities=[120]), "cuda13"),
        (Driver(capabilities=[None, 90]), "cuda13"),
        (Driver(status=100, capabilities=[61]), "cuda13"),  # The GPUs are hidden.
    ],
)
def test_the_script_asks_the_driver_about_its_gpus(monkeypatch, capsys, driver, name):
    monkeypatch.setattr(pick_cupy, "_load_driver", lambda: driver)
    pick_cupy.main()
    assert capsys.readouterr().out == f"requirements/{name}.txt\n"


def test_the_tests_compile_with_the_compiler_that_a_gpu_gets():
    def pins(name):
        return set(re.findall(r"^\S+==\S+", (ROOT / "requirements" / name).read_text(), re.M))

    assert any(pin.startswith("nvidia-cuda-nvrtc==") for pin in pins("no-gpu.txt"))
    assert pins("no-gpu.txt") <= pins("cuda13.txt")
