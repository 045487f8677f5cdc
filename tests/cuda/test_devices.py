"""The emulated device, and the code for real GPUs driven over the emulator."""

import sys
from types import SimpleNamespace

import cupy as real
import pytest

from runner.devices.base import Fault
from runner.devices.cuda import backend, throttle
from runner.devices.cuda.monitor import Monitor
from runner.devices.emulated.backend import EmulatedDevice
from runner.devices.emulated.standin import kernels, streams
from tests.cuda.device_contract import DeviceContract, nothing
from tests.cuda.pretend_gpu import Driver, pretend_gpu


class TestEmulatedDevice(DeviceContract):
    @pytest.fixture
    def device(self, cupy):
        return EmulatedDevice(cupy)

    def test_it_reports_no_time(self, device):
        assert device.time_call(nothing, nothing, nothing, hold=True).time_s is None
        assert device.floor_s() is device.warm_time_s(nothing, 1.0, hold=True) is None


class TestCudaDevice(DeviceContract):
    @pytest.fixture
    def driver(self):
        return Driver()

    @pytest.fixture
    def cupy(self, driver):
        with pretend_gpu(driver) as standin:
            yield standin

    @pytest.fixture
    def device(self, cupy):
        return backend.open_device(0)

    def test_a_cold_sample_is_queued_in_order(self, cupy, driver, device, monkeypatch):
        queued = []
        launch, record = kernels.RawKernel.__call__, cupy.cuda.Event.record
        for owner, name, spy in [
            (cupy.RawKernel, "__call__", lambda k, *a: [queued.append(k.name), launch(k, *a)]),
            (cupy.cuda.Event, "record", lambda *a: [queued.append("event"), record(*a)]),
            (cupy.cuda.MemoryPointer, "memset_async", lambda _, byte, size: queued.append(size)),
        ]:
            monkeypatch.setattr(owner, name, spy)
        driver.resets = 0
        steps = [lambda step=step: queued.append(step) for step in ("before", "call", "after")]
        device.time_call(*steps, hold=True)
        flush = 2 * cupy.cuda.Device().attributes["L2CacheSize"]
        assert queued == [
            *("hold", "before", "measure_clock", flush),
            *("event", "call", "event"),
            *("after", "measure_clock"),
        ]
        assert driver.resets == 1

    @pytest.fixture
    def clock_s(self, monkeypatch):
        """The time that events record, which moves only when a test moves it."""
        now = [0.0]
        monkeypatch.setattr(streams, "time", SimpleNamespace(perf_counter=lambda: now[0]))
        return now

    def test_only_the_calls_work_on_the_device_is_timed(self, device, clock_s):
        def spend(seconds):
            clock_s[0] += seconds

        def slow_to_launch():
            spend(100)
            streams.enqueue(lambda: spend(0.001))

        def other_work():
            streams.enqueue(lambda: spend(10))

        sample = device.time_call(other_work, slow_to_launch, other_work, hold=True)
        assert sample.time_s == pytest.approx(0.001)
        assert device.warm_time_s(slow_to_launch, 0.001, hold=True) == pytest.approx(0.001)
        assert device.floor_s() == 0

    def test_a_batch_too_long_for_the_launch_queue_is_timed_without_the_hold(self, device, clock_s):
        def tick():
            clock_s[0] += 1e-6

        def many_launches():
            for _ in range(100):
                streams.enqueue(tick)

        assert device.warm_time_s(many_launches, 1e-4, hold=True) == pytest.approx(1e-4)

    def test_blocking_launches_cost_the_floor_one_expired_hold(self, cupy, device, monkeypatch):
        launched, launch = [], kernels.RawKernel.__call__

        def launch_and_wait(kernel, *arguments):
            launched.append(kernel.name)
            launch(kernel, *arguments)
            cupy.cuda.Device().synchronize()

        monkeypatch.setattr(cupy.RawKernel, "__call__", launch_and_wait)
        assert device.floor_s() > 0
        assert launched.count("hold") == 1

    @pytest.mark.parametrize(
        ("waking_hz", "slowed", "sampled_hz", "throttled"),
        [
            (1e9, False, 0.76e9, False),
            (1e9, False, 0.74e9, True),
            (0.6e9, False, 0.6e9, False),  # locked by its owner
            (0.6e9, True, 0.6e9, True),  # hot from the start
        ],
    )
    def test_throttling(self, cupy, monkeypatch, waking_hz, slowed, sampled_hz, throttled):
        hertz = [waking_hz]
        monkeypatch.setattr(throttle, "THROTTLED_BELOW", 0.75)
        monkeypatch.setattr(Monitor, "slowed", lambda _: slowed)
        monkeypatch.setattr(
            throttle.ClockWatch, "enqueue", lambda watch, *_: watch._hertz.fill(hertz[0])
        )
        device = backend.open_device(0)
        hertz[0] = sampled_hz
        samples = [device.time_call(nothing, nothing, nothing, hold=True) for _ in range(3)]
        assert [sample.throttled for sample in samples] == [throttled] * 3
        assert device.environment()["sm_clock"] == f"{sampled_hz / 1e6:.0f} MHz"

    def test_the_clock_is_counted_on_the_device(self, device):
        for _ in range(20):
            device.time_call(nothing, nothing, nothing, hold=False)
        assert int(device.environment()["sm_clock"].split()[0]) == pytest.approx(1000, rel=0.1)

    def test_pytorch_is_put_on_our_stream_once_it_is_loaded(self, cupy, device, monkeypatch):
        current = []
        cuda = SimpleNamespace(
            is_available=lambda: True,
            ExternalStream=lambda handle, index: (handle, index),
            set_stream=current.append,
            empty_cache=current.clear,
        )
        monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
        device.time_call(nothing, nothing, nothing, hold=True)
        assert current == [(cupy.cuda.get_current_stream().ptr, 0)]
        device.release()
        assert not current

    def test_the_real_libraries_errors_are_classified(self, device):
        for error, fault in [
            (real.cuda.memory.OutOfMemoryError(1, 1), Fault.OUT_OF_MEMORY),
            (real.cuda.runtime.CUDARuntimeError(2), Fault.OUT_OF_MEMORY),
            (real.cuda.runtime.CUDARuntimeError(700), Fault.DEVICE),
            (real.cuda.compiler.CompileException("log", "", "k", ()), Fault.BUILD),
            (RuntimeError("CUDA error: misaligned address"), Fault.DEVICE),
            (ImportError("libcublas.so.13"), Fault.UNAVAILABLE),
            (RuntimeError("shapes differ"), None),
        ]:
            assert device.classify(error) is fault
