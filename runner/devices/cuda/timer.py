"""Times calls with CUDA events: cold and one at a time, or warm and back to back."""

import ctypes
import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from runner.devices.base import Action, Sample, nothing
from runner.toolchain import driver
from zoo.cases import Array
from zoo.stats import central_time

_FLOOR_SAMPLES = 51
_WARM_BUDGET_S = 0.02
_WARM_ROUNDS = 3
# All wait behind the blocking kernel, and a full launch queue would block the host.
_WARM_CALLS = 16
# After this long without a call, the GPU may have lowered its clock.
_IDLE_S = 0.01

# Far longer than queueing a call takes, and shorter than a display's watchdog allows a kernel.
HOLD_LIMIT_S = 1.5
_RELEASED, _EXPIRED = 0, 1

_THREADS, _VECTOR_BYTES, _VECTORS_PER_THREAD = 256, 16, 64

THROTTLED_BELOW = 0.75
_WINDOW_S = 10e-6
# Long enough for an idle GPU to raise its clock.
WAKE_S = 0.1
# A GPU that is not at this share of its clock after a pause is kept busy until it is.
AWAKE_FROM = 0.95
_WAKE_STEPS = 10
BEFORE, AFTER = 0, 1

# Kernels of these lengths give times on six or seven steps of the coarsest grid.
PROBE_DURATIONS_S = tuple(step * 6e-6 / 96 for step in range(96))

_COMMONEST = 5


class Timer:
    def __init__(self, cupy: Any, kernels: Any, stream: Any, is_hot: Callable[[], bool]) -> None:
        attributes = cupy.cuda.Device().attributes
        self.clock = ClockWatch(cupy, kernels, attributes["ClockRate"] * 1e3)
        self._flush = L2Flush(cupy, attributes["L2CacheSize"], kernels)
        self._hold = BlockingKernel(cupy, kernels)
        self._empty_kernel = kernels.get_function("do_nothing")
        self._stream = stream
        self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event()
        self._elapsed_ms = cupy.cuda.get_elapsed_time
        self._synchronize = cupy.cuda.runtime.deviceSynchronize
        self._is_hot = is_hot
        self._awake_until = 0.0
        # The driver loads a kernel at its first use, which may wait for the blocking kernel.
        self.cold(nothing, self._launch_empty_kernel, nothing, hold=False)
        self.clock.wake()
        self._synchronize()

    def cold(self, before: Action, call: Action, after: Action, *, hold: bool) -> Sample:
        self._settle()
        self._flush.unpin()
        with self._hold.holding() if hold else nullcontext():
            before()
            self.clock.enqueue(BEFORE)
            self._flush.enqueue()
            if not hold:
                # Else the time that the flush takes would hide a part of the host's.
                self._stream.synchronize()
            self._between_events(call, 1)
            after()
            self.clock.enqueue(AFTER)
        self._synchronize()
        throttled = self.clock.was_throttled()
        self._awake_until = 0.0 if throttled else monotonic() + _IDLE_S
        return Sample(
            self._elapsed_s(),
            throttled=throttled,
            hold_expired=hold and self._hold.expired,
            overheated=throttled and self._is_hot(),
        )

    def warm_s(self, call: Action, estimate_s: float, *, hold: bool) -> float:
        affordable = int(_WARM_BUDGET_S / max(estimate_s, 1e-9))
        calls = max(1, min(_WARM_CALLS, affordable))
        rounds = max(1, min(_WARM_ROUNDS, affordable // calls))
        self._settle()
        call()
        times_s: list[float] = []
        while len(times_s) < rounds:
            time_s = self._batch_s(call, calls, hold)
            if hold and self._hold.expired:
                # This case's batch overflows the launch queue. The next case's may not.
                hold = False
            else:
                times_s.append(time_s)
        return statistics.median(times_s) / calls

    def tick_s(self) -> float:
        spins = (partial(self.clock.enqueue, BEFORE, s) for s in PROBE_DURATIONS_S)
        return find_tick_s(self._batch_s(spin, 1, hold=False) for spin in spins)

    def floor_s(self, tick_s: float) -> float:
        samples, hold = [], True
        for _ in range(_FLOOR_SAMPLES):
            samples.append(self.cold(nothing, self._launch_empty_kernel, nothing, hold=hold))
            # A profiler or CUDA_LAUNCH_BLOCKING makes every launch wait, the blocking one too.
            hold = hold and not samples[-1].hold_expired
        steady = [sample for sample in samples if not sample.throttled] or samples
        return central_time([sample.time_s or 0.0 for sample in steady], tick_s)

    def _settle(self) -> None:
        """Leave the GPU with nothing to do, and at its working clock."""
        self._synchronize()
        if monotonic() > self._awake_until:
            self.clock.wake_if_idle(self._synchronize, self._is_hot)
            self._synchronize()

    def _batch_s(self, call: Action, calls: int, hold: bool) -> float:
        self._synchronize()
        with self._hold.holding() if hold else nullcontext():
            self._between_events(call, calls)
        self._synchronize()
        return self._elapsed_s()

    def _between_events(self, call: Action, calls: int) -> None:
        self._start.record(self._stream)
        try:
            for _ in range(calls):
                call()
            self._stop.record(self._stream)
        finally:
            # The implementation may have left another stream current.
            self._stream.use()

    def _elapsed_s(self) -> float:
        return float(self._elapsed_ms(self._start, self._stop)) / 1e3

    def _launch_empty_kernel(self) -> None:
        self._empty_kernel((1,), (1,), ())


class BlockingKernel:
    """Holds the stream while the host queues a call, so that the delay of launching is not timed.

    An idle GPU runs each piece of work as soon as it is queued. The start event would then fire at
    once, and the time would include all that Python does before the launch. So the timer first
    launches one thread that spins on a flag in mapped host memory. It queues the start event, the
    call and the stop event behind that thread, and only then sets the flag. They run back to back.

    A call that waits for the device, or fills the launch queue, would wait for the flag for ever.
    So the kernel gives up after HOLD_LIMIT_S and says so, and the runner times that implementation
    without it.
    """

    def __init__(self, cupy: Any, kernels: Any) -> None:
        self._kernel = kernels.get_function("hold")
        self._flags = _mapped_array(cupy, 2, np.uint32)

    @contextmanager
    def holding(self) -> Iterator[None]:
        """The stream must be idle. Loading a kernel within this may wait until it gives up."""
        self._flags.fill(0)
        self._kernel((1,), (1,), (_address_of(self._flags), np.uint64(HOLD_LIMIT_S * 1e9)))
        try:
            yield
        finally:
            self._flags[_RELEASED] = 1

    @property
    def expired(self) -> bool:
        """Whether the last launch gave up. It is known once the stream is idle again."""
        return bool(self._flags[_EXPIRED])


class L2Flush:
    """Empties the L2 cache, so that a call finds its data in the GPU's memory.

    It reads a buffer. Writing one would empty the cache too, but leave it full of dirty lines, and
    the timed kernel would pay for writing those back.
    """

    def __init__(self, cupy: Any, cache_bytes: int, kernels: Any = None) -> None:
        self._kernel = (kernels or load_kernels(cupy)).get_function("read_through")
        # The cache does not evict strictly by age, so one pass over its own size can leave lines.
        self._buffer = cupy.zeros(2 * cache_bytes, np.uint8)
        self._vectors = self._buffer.nbytes // _VECTOR_BYTES
        self._reset = getattr(driver.load_driver(), "cuCtxResetPersistingL2Cache", None)

    def unpin(self) -> None:
        """Lines that a kernel marked as persisting would outlast the flush.

        This acts at once, so it precedes the blocking kernel. On a GPU without such lines it fails
        harmlessly.
        """
        if self._reset:
            self._reset()

    def enqueue(self) -> None:
        blocks = self._vectors // (_THREADS * _VECTORS_PER_THREAD) + 1
        self._kernel((blocks,), (_THREADS,), (self._buffer, np.uint64(self._vectors)))


class ClockWatch:
    """Notices a GPU that has slowed its clock, by counting cycles before and after each call."""

    def __init__(self, cupy: Any, kernels: Any, rated_hz: float) -> None:
        self._kernel = kernels.get_function("measure_clock")
        self._hertz = _mapped_array(cupy, 2, np.float64)
        self._slots = [_address_of(self._hertz[slot:]) for slot in (BEFORE, AFTER)]
        self._expected_hz = rated_hz
        self._seen_hz: list[float] = []

    def enqueue(self, slot: int, window_s: float = _WINDOW_S) -> None:
        self._kernel((1,), (1,), (self._slots[slot], np.uint64(window_s * 1e9)))

    def wake(self) -> None:
        self.enqueue(BEFORE, WAKE_S)
        self.enqueue(AFTER)

    def wake_if_idle(self, synchronize: Callable[[], None], is_hot: Callable[[], bool]) -> None:
        """It costs one short kernel if the clock is up. More work would not help a hot GPU."""
        for _ in range(_WAKE_STEPS):
            self.enqueue(AFTER)
            synchronize()
            if self._hertz[AFTER] >= AWAKE_FROM * self._expected_hz or is_hot():
                return
            self.enqueue(BEFORE, WAKE_S / _WAKE_STEPS)

    def accept_waking_clock(self) -> None:
        """A clock that its owner has locked below the rated one is not throttled."""
        self._expected_hz = min(self._expected_hz, float(self._hertz[AFTER]))

    def was_throttled(self) -> bool:
        """For the last call, once the stream is idle."""
        lowest_hz = float(self._hertz.min())
        self._seen_hz.append(lowest_hz)
        return lowest_hz < THROTTLED_BELOW * self._expected_hz

    @property
    def typical_hz(self) -> float:
        return statistics.median(self._seen_hz or [float(self._hertz[AFTER])])


def find_tick_s(times_s: Iterable[float]) -> float:
    """The grid that the commonest times lie on. Zero if they are all the same, and show none.

    Before Hopper, most short times fall on a grid of 1.024 µs, with a few in between. A median then
    snaps to the grid: every kernel from 9.8 to 10.6 µs would read 10.24 µs, and with no noise.
    """
    counts = Counter(round(time_s * 1e9) for time_s in times_s)
    commonest_ns = [time_ns for time_ns, _ in counts.most_common(_COMMONEST)]
    return math.gcd(*(time_ns - commonest_ns[0] for time_ns in commonest_ns)) / 1e9


def load_kernels(cupy: Any) -> Any:
    source = Path(__file__).with_name("support.cu").read_text(encoding="utf-8")
    return cupy.RawModule(code=source)


def _mapped_array(cupy: Any, length: int, dtype: type[np.generic]) -> Array:
    """Zeroed, and kept until the process ends. It has the same address on the GPU."""
    runtime = cupy.cuda.runtime
    size = length * np.dtype(dtype).itemsize
    start = runtime.hostAlloc(size, runtime.hostAllocMapped)
    array = np.frombuffer(memoryview((ctypes.c_char * size).from_address(start)), dtype)
    array.fill(0)
    return array


def _address_of(array: Array) -> np.uint64:
    return np.uint64(array.ctypes.data)
