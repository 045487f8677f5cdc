"""Checking the times of submitted code by the parent's clock, which the code cannot reach.

The code shares a process with its timer, so it can report any time that it likes. The parent can
only time a request from its start to its answer, which holds more than the call. Three checks
bound the lie:

- A bare call, with none of the runner's work round it, is the tightest. But code that answers
  requests itself could skip it.
- A call on fresh inputs cannot be skipped or begun early: the clock starts before the inputs are
  handed over, and stops once the parent holds a copy of the right answer. It has to allow for
  moving the tensors.
- On the CPU, the sandbox may use no more processor time than it was given turns for. More means a
  second core, or work that slows the baseline during the baseline's turns.

Delays only ever add time, so the fastest of several tries is the one that counts.
"""

import statistics
from collections.abc import Iterator, Sequence
from itertools import takewhile
from time import perf_counter

from runner.devices.layout import POISONS
from runner.measuring.process import ImplementationProcess
from runner.measuring.workload import Workload
from zoo.units import short_duration

# How many times its reported time a call may take. Fresh inputs may be harder than the case's own.
BARE_FACTOR = 2
FRESH_FACTOR = 4
# For the request itself and, on a GPU, the launches that the blocking kernel hides from a sample.
SLACK_S = {"cpu": 0.0005, "cuda": 0.0015}
# The child passes over the tensors about this often, where the parent copies them once.
PASSES = 8

# On a busy machine several tries in a row can be late, so quick calls get many.
_MOST_TRIES = 40
_LEAST_BARE_TRIES, _LEAST_FRESH_TRIES = 3, 6
_PATIENCE_S = 2.0
_CPU_FACTOR = 1.25
# /proc counts in hundredths of a second.
_CPU_SLACK_S = 0.05


class OutsideClock:
    """For one case. Make it once the case is prepared."""

    def __init__(self, process: ImplementationProcess, workload: Workload) -> None:
        self._process, self._workload = process, workload
        self._slack_s = SLACK_S.get(process.device.kind, 0.0)
        self._began = self._used_s()

    def contradiction(self, samples: Sequence[float]) -> str | None:
        """After the case's last sample."""
        cpu_s, turns_s = (now - then for now, then in zip(self._used_s(), self._began, strict=True))
        if self._process.device.kind == "cpu" and cpu_s > _CPU_FACTOR * turns_s + _CPU_SLACK_S:
            used, given = short_duration(cpu_s), short_duration(turns_s)
            return f"it used {used} of processor time in turns that lasted {given}"
        # These calls are the runner's wish, so they do not bring the case's deadline nearer.
        self._process.spent_s = 0.0
        reported_s = statistics.median(samples)
        seen = self._bare(reported_s) or self._fresh(reported_s)
        return seen and f"it reported {short_duration(reported_s)} a call, but {seen}"

    def _used_s(self) -> tuple[float, float]:
        watchdog = self._process.child.watchdog
        assert watchdog is not None
        return watchdog.cpu_time_s(), self._process.asked_s

    def _call_on_written_inputs(self) -> None:
        how = {"load": True, "hold": False, "settle": False, "fetch": True}
        self._process.ask("burst", poisons=POISONS[:1], **how)

    def _bare(self, reported_s: float) -> str | None:
        # The reported time is for the case's own inputs, and the child may hold others by now.
        self._process.child.write(self._workload.own.block)
        self._call_on_written_inputs()
        times_s: list[float] = []
        for _ in _tries(_LEAST_BARE_TRIES):
            self._process.ask("reset", poison=POISONS[0])
            started = perf_counter()
            self._process.ask("bare_call")
            times_s.append(perf_counter() - started)
            if times_s[-1] <= BARE_FACTOR * reported_s + self._slack_s:
                return None
        return f"by the runner's clock a call takes {short_duration(min(times_s))}"

    def _fresh(self, reported_s: float) -> str | None:
        process, workload, times_s = self._process, self._workload, []
        layout, poison = workload.output_layout, POISONS[0]
        for _ in _tries(_LEAST_FRESH_TRIES):
            contents = workload.fresh()
            assert contents.expected is not None
            # Wakes the device, which has been idle while the reference ran.
            process.ask("bare_call")
            started = perf_counter()
            process.child.write(contents.block)
            written = perf_counter()
            self._call_on_written_inputs()
            answered = perf_counter()
            block = process.child.read(workload.input_layout.nbytes, layout.nbytes)
            ended = perf_counter()
            if contents.expected.judge(layout.unpack(block), poison).symptom:
                return "its answer to fresh inputs was not there when that call had ended"
            times_s.append(ended - started)
            copies_s = (written - started) + (ended - answered)
            if times_s[-1] <= FRESH_FACTOR * reported_s + self._slack_s + (PASSES + 1) * copies_s:
                return None
        return (
            f"by the runner's clock an answer to fresh inputs takes {short_duration(min(times_s))}"
        )


def _tries(least: int) -> Iterator[int]:
    give_up = perf_counter() + _PATIENCE_S
    return takewhile(lambda done: done < least or perf_counter() < give_up, range(_MOST_TRIES))
