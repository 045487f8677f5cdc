"""The emulated device, and the code for real GPUs driven over the emulator."""

import random
import sys
import time
from types import SimpleNamespace

import cupy as real
import numpy as np
import pytest

from runner.devices.cuda import backend, timer
from runner.devices.cuda.monitor import Monitor
from runner.devices.cuda.timer import L2Flush
from runner.devices.emulated.backend import EmulatedDevice
from runner.devices.emulated.fake_cupy import kernels, streams
from runner.reasons import Reason
from tests.runner.devices.device_contract import DeviceContract, nothing
from tests.runner.devices.pretend_gpu import Driver, pretend_gpu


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
        with pretend_gpu(driver) as fake:
            yield fake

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
        assert queued[queued.index("hold") :] == [
            *("hold", "before", "measure_clock", "read_through"),
            *("event", "call", "event"),
            *("after", "measure_clock"),
        ]
        assert driver.resets == 1

    def test_the_flush_reads_twice_the_cache_and_writes_nothing(self, cupy, device):
        flush = L2Flush(cupy, 4096)
        flush.enqueue()
        assert not flush._buffer.get().any()
        # The kernel stores what it has seen if that is not zero, which shows how far it reads.
        flush._buffer[8188:].set(np.array([7, 0, 0, 0], np.uint8))
        flush.enqueue()
        assert flush._buffer.get()[0] == 7

    def test_the_tick_is_measured_and_the_floor_lies_between_ticks(self, cupy, monkeypatch):
        now, tick_s, jitter = [0.0], 1.024e-6, random.Random(0)
        clock = SimpleNamespace(perf_counter=lambda: now[0] // tick_s * tick_s)
        monkeypatch.setattr(streams, "time", clock)
        launch = kernels.RawKernel.__call__

        def take_time(kernel, grid, block, arguments):
            took_s = 2.5e-6 if kernel.name == "do_nothing" else jitter.uniform(0, 1e-5)
            if kernel.name == "measure_clock":
                took_s = 2.5e-6 + int(arguments[1]) / 1e9
            launch(kernel, grid, block, arguments)
            streams.enqueue(lambda: now.insert(0, now.pop() + took_s))

        monkeypatch.setattr(cupy.RawKernel, "__call__", take_time)
        device = backend.open_device(0)
        assert device.tick_s() == tick_s
        assert device.floor_s() == pytest.approx(2.5e-6, abs=0.2e-6)

    @pytest.fixture
    def card(self, cupy, monkeypatch):
        """Its clock is low until it has been kept busy for `busy_s` more."""
        card = SimpleNamespace(busy_s=0.0, is_hot=False, spun_s=0.0)

        def enqueue(watch, slot, window_s=1e-5):
            card.busy_s -= window_s
            card.spun_s += window_s
            watch._hertz[slot] = 0.2e9 if card.busy_s > 0 or card.is_hot else 1e9

        monkeypatch.setattr(timer, "THROTTLED_BELOW", 0.75)
        monkeypatch.setattr(timer, "WAKE_S", 0.1)
        monkeypatch.setattr(timer.ClockWatch, "enqueue", enqueue)
        monkeypatch.setattr(Monitor, "slowed", lambda _: card.is_hot)
        card.device = backend.open_device(0)
        card.sample = lambda: card.device.time_call(nothing, nothing, nothing, hold=True)
        return card

    def test_a_card_that_has_idled_is_woken_before_the_next_call(self, card):
        card.sample()
        time.sleep(0.02)
        card.busy_s, card.spun_s = 0.035, 0
        assert not card.sample().throttled
        assert 0.035 < card.spun_s < 0.05

    def test_a_card_that_is_slow_to_wake_is_not_called_hot(self, card):
        card.sample()
        time.sleep(0.02)
        card.busy_s = 0.15
        first, second = card.sample(), card.sample()
        assert (first.throttled, first.overheated, second.throttled) == (True, False, False)

    def test_a_hot_card_is_given_no_more_work(self, card):
        card.is_hot, card.spun_s = True, 0
        assert all(card.sample().overheated for _ in range(3))
        assert card.spun_s < 0.001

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

        def slow_to_launch():
            clock_s[0] += 100
            streams.enqueue(tick)

        # The next case is held again, or the host's 100 s would be timed.
        assert device.warm_time_s(slow_to_launch, 1e-6, hold=True) == pytest.approx(1e-6, rel=0.01)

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
        monkeypatch.setattr(timer, "THROTTLED_BELOW", 0.75)
        monkeypatch.setattr(Monitor, "slowed", lambda _: slowed)
        monkeypatch.setattr(
            timer.ClockWatch, "enqueue", lambda watch, *_: watch._hertz.fill(hertz[0])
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
            (real.cuda.memory.OutOfMemoryError(1, 1), Reason.OUT_OF_MEMORY),
            (real.cuda.runtime.CUDARuntimeError(2), Reason.OUT_OF_MEMORY),
            (real.cuda.runtime.CUDARuntimeError(700), Reason.CRASHED),
            (real.cuda.compiler.CompileException("log", "", "k", ()), Reason.BUILD),
            (RuntimeError("CUDA error: misaligned address"), Reason.CRASHED),
            (ImportError("libcublas.so.13"), Reason.UNAVAILABLE),
            (RuntimeError("shapes differ"), None),
        ]:
            assert device.classify(error) is fault
