"""Timing submitted code by the worker's own clock, which the code cannot reach.

The code shares a process with its timer, so nothing that it reports can be believed, and one call
is too short to time from outside. So the worker times a batch:

1. With the child frozen, it writes many sets of unseen inputs into memory that the child maps.
2. It starts its clock and thaws the child, which makes a call on each set and answers. It freezes
   the child and stops the clock.
3. It checks the outputs of sets that it has chosen at random.

No work can begin before the inputs are there, or end after the outputs are read, so the batch's
time over its calls is an upper bound on a call's. Delays only add to it, so the best batch counts.
The worker waits on the child's own core. The child cannot then run while the worker reads its
processor time, and any that it has used outside the batch, or on another core, is added.

For a backward case, the child first gets the sets without their gradients from above, and makes
each one's forward pass. The clock then runs round the backward passes alone.
"""

import itertools
import math
import os
import random
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from time import clock_gettime, perf_counter
from typing import Any

from runner.devices.layout import POISONS, BatchLayout
from runner.measuring.process import ImplementationProcess
from runner.measuring.telling import draws_to_time
from runner.measuring.trial import Trial
from runner.measuring.workload import Draw, Inputs, Workload
from runner.reasons import CaseFailure, Reason
from zoo.cases import Array
from zoo.errors import InputError

# Of a batch: the share that the hand-over should take, and the most that it may so that the tensors
# stay in the caches. Most of a hand-over is the system's work and the worker's, so no code can save
# it, and that much is taken off.
_HAND_OVER_SHARES = (0.05, 0.2)
_UNAVOIDABLE_SHARE = 0.75
_CACHED_BYTES, _MOST_BYTES, _READ_BYTES = 2**23, 2**26, 2**15
_READS = 4
_MOST_CALLS = 2048
# Code that skips a quarter of its calls gets past that many checks once in a thousand times.
_CHECKED_SETS = 24
_FEWEST_BATCHES = 2
# The most batches, and the most seconds.
_TRIES, _TRIES_WHEN_DISTURBED = (6, 0.15), (40, 3.0)
_DISTURBED_BELOW_SHARE = 0.7
_EMPTY_BATCHES = 20

_random = random.SystemRandom()


def confirm_times(trials: Sequence[Trial], workload: Workload, fresh: Sequence[Inputs]) -> None:
    """Give each its `worker_time_s`, or a failure. All get the same inputs."""
    if not (clocks := [_Clock(trial) for trial in trials if trial.samples]):
        return
    draws, started = draws_to_time(workload, fresh), perf_counter()
    with _on_core(clocks[0].trial.process.device.index):
        for clock in clocks:
            with clock.trial.guard():
                clock.set_up()
        for done in itertools.count():
            spent_s = perf_counter() - started
            if not (waiting := [clock for clock in clocks if clock.wants_a_batch(done, spent_s)]):
                break
            count = max(clock.count for clock in waiting)
            sets = [_Set(workload, _random.choice(draws)) for _ in range(count)]
            # Those that are checked are solved once, for all.
            secret_order = _random.sample(range(count), count)
            for clock in waiting:
                with clock.trial.guard():
                    clock.time_batch(sets[: clock.count], secret_order)


class _Set:
    def __init__(self, workload: Workload, draw: Draw | None) -> None:
        self._workload, self.draw = workload, draw
        self.arrays = (draw or workload.draw)()

    @cached_property
    def solved(self) -> Inputs | None:
        """None for a draw that the kernel refuses."""
        try:
            return self._workload.solve(self.arrays, self.draw)
        except InputError:
            if not self.draw:
                raise
            return None


@dataclass
class _Clock:
    trial: Trial
    count: int = 1
    # The code keeps the addresses of its first buffers, so each set must be copied through those.
    copies: bool = False
    # Its best batch took far longer than it had the core for.
    was_disturbed: bool = False

    @cached_property
    def _layout(self) -> BatchLayout:
        return BatchLayout.of(self.trial.workload.case.signature)

    def wants_a_batch(self, done: int, spent_s: float) -> bool:
        trial = self.trial
        # A baseline's own time stands whatever this clock says, so one batch is enough for it.
        if trial.failure or not (trial.worker_time_s is None or trial.is_overruled):
            return False
        most, patience_s = _TRIES_WHEN_DISTURBED if self.was_disturbed else _TRIES
        return done < _FEWEST_BATCHES or (done < most and spent_s < patience_s)

    def set_up(self) -> None:
        process = self.trial.process
        # These calls are the worker's wish, so they do not bring the case's deadline nearer.
        process.spent_s = 0.0
        # A call is never under a thousandth of its turn, whatever a liar says to get a long batch.
        turn_s = self.trial.elapsed_s / self.trial.turns
        call_s = max(statistics.median(self.trial.samples), turn_s / 1000)
        wanted, fewest = (
            math.ceil(process.hand_over_s / share / call_s) for share in _HAND_OVER_SHARES
        )
        cached, most = (size // self._layout.set_bytes for size in (_CACHED_BYTES, _MOST_BYTES))
        self.count = max(1, min(wanted, max(fewest, cached), most, _MOST_CALLS))
        self._lay_out()

    def time_batch(self, sets: Sequence[_Set], secret_order: Sequence[int]) -> None:
        checked = [number for number in secret_order if number < len(sets)][:_CHECKED_SETS]
        process, layout = self.trial.process, self._layout
        if above := self.trial.workload.upstream:
            self._write(sets, dict.fromkeys(above, 0))
        batch_s, busy_s, outputs = _time(
            process,
            partial(self._write, sets),
            [(layout.start(n) + layout.inputs.nbytes, layout.outputs.nbytes) for n in checked],
        )
        time_s = batch_s - _UNAVOIDABLE_SHARE * process.hand_over_s
        time_s = max(time_s / len(sets), process.floor_s or 0.0)
        if time_s >= (self.trial.worker_time_s or math.inf):
            return
        for number, block in zip(checked, outputs, strict=True):
            if symptom := self._symptom(sets[number], block):
                if self.copies:
                    where = f"in call {number + 1} of {len(sets)} that the worker timed"
                    raise CaseFailure(Reason.WRONG_WHEN_TIMED, f"{symptom} ({where})")
                self.copies = True
                self._lay_out()
                # New ones, since it has seen these.
                workload = self.trial.workload
                again = [_Set(workload, each.draw) for each in sets]
                self.time_batch(again, _random.sample(range(len(sets)), len(sets)))
                return
        self.trial.worker_time_s = time_s
        self.was_disturbed = busy_s + process.hand_over_s < _DISTURBED_BELOW_SHARE * batch_s

    def _symptom(self, given: _Set, block: Array) -> str:
        if not (given.solved and given.solved.expected):
            return ""
        found = given.solved.expected.judge(self._layout.outputs.unpack(block), POISONS[0]).symptom
        return found.detail if found else ""

    def _lay_out(self) -> None:
        process, workload = self.trial.process, self.trial.workload
        process.child.resize(self._layout.file_bytes(self.count))
        # For the calls that warm it up.
        own = self._layout.pack(workload.inputs_of(workload.own))
        for number in range(self.count):
            process.child.write(own, self._layout.start(number))
        process.ask("lay_out_batch", count=self.count, copies=self.copies)

    def _write(self, sets: Sequence[_Set], blanks: Mapping[str, Any] = {}) -> None:
        child, nbytes = self.trial.process.child, self._layout.start(len(sets))
        for number, each in enumerate(sets):
            child.write(self._layout.pack({**each.arrays, **blanks}), self._layout.start(number))
        # Back into the caches, where the tensors of a call that is repeated would be.
        for start in [*range(0, nbytes if nbytes <= _MOST_BYTES else 0, _READ_BYTES)] * _READS:
            child.read(start, min(_READ_BYTES, nbytes - start))


def measure_hand_over(process: ImplementationProcess) -> None:
    """The time of a batch of no calls, before any code is loaded that could stretch it."""
    with _on_core(process.device.index):
        process.hand_over_s = min(_time(process, lambda: None)[0] for _ in range(_EMPTY_BATCHES))


def _time(
    process: ImplementationProcess, write: Callable[[], None], spans: Sequence[tuple[int, int]] = ()
) -> tuple[float, float, list[Array]]:
    """A batch's time, its processor time, and what it has left in those parts of the file."""
    child = process.child
    with process.batch() as await_mark:
        await_mark()
        child.freeze()
        clocks = _ProcessorClocks(child.processes)
        before_s = clocks.read_s()
        write()
        child.mark()
        # The first reading after a write is slow.
        clocks.read_s()
        started, started_s = perf_counter(), clocks.read_s()
        child.thaw()
        await_mark()
        child.freeze()
        ended_s, ended = clocks.read_s(), perf_counter()
        outputs = [child.read(*span) for span in spans]
        clocks.add(child.processes)
        after_s = clocks.read_s()
        child.mark()
        child.thaw()
    outside_s = (started_s - before_s) + (after_s - ended_s)
    return max(ended - started, ended_s - started_s) + outside_s, after_s - before_s, outputs


class _ProcessorClocks:
    """The processor time of some processes, to the nanosecond. One that ends keeps its last."""

    def __init__(self, pids: Sequence[int]) -> None:
        self._times_s = dict.fromkeys(pids, 0.0)

    def add(self, pids: Sequence[int]) -> None:
        self._times_s = dict.fromkeys(pids, 0.0) | self._times_s

    def read_s(self) -> float:
        for pid in self._times_s:
            with suppress(OSError):
                # As clock_getcpuclockid(3) makes it.
                self._times_s[pid] = clock_gettime(~pid << 3 | 2)
        return sum(self._times_s.values())


@contextmanager
def _on_core(core: int) -> Iterator[None]:
    """This thread alone."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
