import statistics
import time

import numpy as np
import pytest

from benchmarks.gpu import HERE, copy_case
from runner.devices.cuda import backend
from tests.runner.devices.device_contract import DeviceContract, nothing
from zoo.problems.loading import load_module

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def device(cupy):
    opened = backend.open_device(0)
    ours = cupy.cuda.get_current_stream()
    yield opened
    ours.__exit__()


class TestOnTheGpu(DeviceContract):
    pass


def yardstick(cupy, name, words=1, **attrs):
    """A call of one of the benchmark's own kernels, loaded and ready."""
    signature = copy_case(name, words, **attrs).signature
    run = load_module(HERE / "gpu_copy" / f"{name}.py").prepare(signature)
    inputs, outputs = {"x": cupy.ones(words, np.int32)}, {"y": cupy.empty(words, np.int32)}
    run(inputs, outputs)
    return lambda: run(inputs, outputs)


def median_s(device, call, hold=True):
    samples = [device.time_call(nothing, call, nothing, hold=hold) for _ in range(21)]
    assert not any(sample.hold_expired for sample in samples)
    return statistics.median(sample.time_s for sample in samples)


# The margins are wide, to catch a timer that is wrong; benchmarks/gpu.py holds it to its target.
@pytest.mark.parametrize("duration_s", [100e-6, 1e-3])
def test_a_kernel_of_known_length_is_timed(cupy, device, duration_s):
    spin = yardstick(cupy, "spin", duration_s=duration_s)
    assert median_s(device, spin) - device.floor_s() == pytest.approx(duration_s, rel=0.1)
    assert device.warm_time_s(spin, duration_s, hold=True) == pytest.approx(duration_s, rel=0.1)


def test_the_hold_keeps_the_hosts_delay_out_of_the_time(cupy, device):
    spin = yardstick(cupy, "spin", duration_s=10e-6)

    def slow_to_launch():
        time.sleep(0.005)
        spin()

    assert median_s(device, slow_to_launch) < 0.001 < median_s(device, slow_to_launch, hold=False)


def test_data_that_fits_the_cache_is_slower_cold_than_warm(cupy, device):
    copy = yardstick(cupy, "memcpy", words=cupy.cuda.Device().attributes["L2CacheSize"] // 32)
    cold_s = median_s(device, copy)
    assert device.warm_time_s(copy, cold_s, hold=True) < cold_s


def test_a_large_copy_comes_near_the_stated_peak_and_not_past_it(cupy, gpu, device):
    words = 2**26
    bytes_per_s = 8 * words / median_s(device, yardstick(cupy, "memcpy", words))
    if gpu.model.peak_bytes_per_s is None or gpu.environment.get("mig") == "on":
        pytest.skip("this GPU does not have its memory to itself")
    assert 0.5 < bytes_per_s / gpu.model.peak_bytes_per_s < 1.05


def test_the_counted_clock_is_near_the_rated_one(gpu, device):
    device.floor_s()
    counted_hz = int(device.environment()["sm_clock"].removesuffix(" MHz")) * 1e6
    assert 0.3 < counted_hz / gpu.model.properties["sm_clock_hz"] < 1.5
