"""Finding GPUs, over a made-up driver and the real NVML package with its calls replaced."""

import re
import sys
from itertools import chain, repeat
from types import SimpleNamespace
from unittest.mock import patch

import pynvml
import pytest

from runner.devices.cuda import backend, monitor
from runner.devices.cuda.monitor import Monitor
from runner.toolchain import driver
from scripts import pick_cupy
from tests.runner.devices.pretend_gpu import BUS, Driver, pretend_gpu
from tests.runner.toolchain.nvrtc import wheel_file
from zoo.errors import InputError


@pytest.fixture
def nvml(monkeypatch):
    """Sets what NVML answers. A function that is not set raises, as without the library."""
    monkeypatch.setattr(monitor, "_PAUSE_S", 0)

    def refuse(*arguments):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    def answer(loads=(), processes=0, **functions):
        remaining = chain(loads, repeat(0))
        for name in dir(pynvml):
            if name.startswith(("nvmlDeviceGet", "nvmlSystemGet")):
                monkeypatch.setattr(pynvml, name, refuse)
        functions |= {
            "nvmlInit": lambda: None,
            "nvmlDeviceGetHandleByPciBusId": {BUS: "handle"}.__getitem__,
            "nvmlDeviceGetComputeRunningProcesses": lambda gpu: [None] * processes,
        }
        if loads:
            rates = lambda gpu: SimpleNamespace(gpu=next(remaining))  # noqa: E731
            functions["nvmlDeviceGetUtilizationRates"] = rates
        for name, function in functions.items():
            monkeypatch.setattr(pynvml, name, function)

    return answer


def test_a_gpu_is_described(nvml):
    nvml(
        loads=[0] * 2,
        nvmlSystemGetDriverVersion=lambda: "580.65",
        nvmlDeviceGetEnforcedPowerLimit=lambda gpu: 300_000,
        nvmlDeviceGetMigMode=lambda gpu: [0, 0],
    )
    with pretend_gpu():
        [found] = backend.discover()
    assert (found.kind, found.arch, found.timing) == ("cuda", "sm_80", "cuda-events-cold-steady")
    assert found.model.peak_bytes_per_s == 64e9
    assert found.busy is None
    assert found.environment == {
        "cuda_driver": "13.0",
        "cuda_runtime": "13.2",
        "nvrtc": "13.0",
        "cupy": "14.0.0",
        "CUPY_TF32": "0",
        "CUPY_ACCELERATORS": "cub",
        "driver": "580.65",
        "power_limit": "300 W",
        "mig": "off",
    }


@pytest.mark.parametrize(
    ("found", "message"),
    [
        (None, "no NVIDIA driver is installed"),
        (Driver(34), "no NVIDIA driver is installed"),
        (Driver(100), "sees no GPU"),
        (Driver(999), r"installed but does not start \(CUDA_ERROR_UNKNOWN, error 999\)"),
    ],
)
def test_no_driver_is_told_from_a_broken_one(monkeypatch, found, message):
    monkeypatch.setattr(driver, "load_driver", lambda: found)
    with pytest.raises(InputError, match=message):
        backend.discover()


@pytest.mark.parametrize(
    ("version", "remedy"), [(12040, r"pip install 'cupy-cuda12x\[ctk\]'"), (11080, "update it")]
)
def test_a_cupy_that_does_not_fit_the_driver_gets_the_remedy(monkeypatch, version, remedy):
    def too_old():
        raise RuntimeError("cudaErrorInsufficientDriver")

    with pretend_gpu(Driver(version=version)) as cupy:
        monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", too_old)
        with pytest.raises(InputError, match=f"InsufficientDriver.*{remedy}"):
            backend.discover()


@pytest.mark.parametrize(
    ("capabilities", "cuda"),
    [([80], 13), ([75], 13), ([None], 13), ([70], 12), ([61], 12), ([90, 61], 12)],
)
def test_a_gpu_without_cupy_says_what_to_install(capabilities, cuda):
    with pretend_gpu(Driver(capabilities=capabilities)):
        sys.modules["cupy"] = None
        with pytest.raises(InputError, match=f"CuPy is not installed.*cupy-cuda{cuda}x"):
            backend.discover()


def test_a_gpu_that_the_installed_cupy_cannot_build_for_gets_the_remedy():
    message = r"capability 6\.1, .* CUDA 13\.0, which needs 7\.5.* install 'cupy-cuda12x\[ctk\]'"
    with pretend_gpu(Driver(capabilities=[61])), pytest.raises(InputError, match=message):
        backend.discover()


@pytest.mark.parametrize(("nvrtc", "indices"), [((12, 8), [0, 1, 2]), ((13, 0), [1])])
def test_the_gpus_found_are_those_that_cupy_can_build_for(nvml, nvrtc, indices):
    nvml()
    with (
        pretend_gpu(Driver(capabilities=[70, 75, 61])) as cupy,
        patch.object(cupy.cuda.nvrtc, "getVersion", lambda: nvrtc),
        patch.object(cupy.cuda.runtime, "getDeviceCount", lambda: 3),
    ):
        assert [found.index for found in backend.discover()] == indices


@pytest.mark.parametrize("module", [driver, pick_cupy])
def test_the_numbers_of_the_attributes_are_the_drivers(module):
    header = wheel_file("nvidia-cuda-runtime", r"cuda\.h").read_text()
    numbers = re.findall(r"ATTRIBUTE_COMPUTE_CAPABILITY_M(?:AJ|IN)OR *= *(\d+)", header)
    assert list(map(int, numbers)) == [module._CAPABILITY_MAJOR, module._CAPABILITY_MINOR]


@pytest.mark.parametrize(
    ("loads", "processes", "busy"),
    [
        ([0], 0, None),
        ([90, 90, 40], 0, None),  # the end of an earlier run
        ([80] * 20, 0, "another program kept the GPU 80% busy"),
        ([2, 2], 1, None),  # an idle notebook
        ([0, 0, 55], 2, "2 other processes kept the GPU 55% busy"),
        ([], 1, None),
    ],
)
def test_a_busy_gpu_is_noticed(nvml, loads, processes, busy):
    nvml(loads, processes)
    assert Monitor(BUS).busy() == busy


@pytest.mark.parametrize(
    ("reasons", "slowed"), [(0x1, False), (0x2, False), (0x4, True), (0x40, True)]
)
def test_only_heat_and_power_count_as_slowing(nvml, reasons, slowed):
    nvml(nvmlDeviceGetCurrentClocksEventReasons=lambda gpu: reasons)
    assert Monitor(BUS).slowed() is slowed


def test_without_the_package_nvidia_smi_is_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "_PAUSE_S", 0)
    monkeypatch.setitem(sys.modules, "pynvml", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert Monitor(BUS).settings() == {"busy_check": "unavailable"}
    program = tmp_path / "nvidia-smi"
    program.write_text('#!/bin/sh\ncase "$2" in *utilization*) echo 97;; *) echo 580.65;; esac\n')
    program.chmod(0o755)
    assert Monitor(BUS).busy() == "another program kept the GPU 97% busy"
    assert Monitor(BUS).settings() == {"driver": "580.65"}


@pytest.mark.parametrize(("mode", "exclusive"), [(0, False), (3, True)])
def test_a_gpu_in_exclusive_mode_is_known_as_such(mode, exclusive):
    with pretend_gpu() as cupy:
        cupy.cuda.Device().attributes["ComputeMode"] = mode
        assert backend.discover()[0].exclusive is exclusive
