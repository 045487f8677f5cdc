"""One implementation's whole record on one case."""

import math
import secrets
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from runner.console import printable
from runner.devices.base import Sample
from runner.measuring import cache_detection
from runner.measuring.caller import Caller
from runner.measuring.diagnosis import diagnose
from runner.measuring.fixed_sizes import excused
from runner.measuring.process import ImplementationProcess, Tunables
from runner.measuring.sampling import lead_in_calls
from runner.measuring.workload import Inputs, Workload
from runner.reasons import CaseFailure, Reason
from zoo.results import MAX_OPERATIONS, LibraryUse

# One expired hold may be a kernel that was compiled late; a second is a habit.
_EXPIRED_HOLDS_ALLOWED = 1
# Its own time stands if it is at least three quarters of the worker's, with a little to spare.
_MOST_EXCESS = 1.3
_FIRST_THROTTLE_PAUSE_S = 0.05
_LONGEST_THROTTLE_PAUSE_S = 0.5
# It gives up on a device that has been throttled for this long, and this often, without a break.
_THROTTLE_PATIENCE_S = 3.0
_THROTTLE_PATIENCE_DROPS = 3
_TURNS_BEFORE_RECORDING = 30


class Trial:
    def __init__(
        self, process: ImplementationProcess, workload: Workload, tunables: Tunables
    ) -> None:
        self.process, self.workload, self.tunables = process, workload, tunables
        self.failure: CaseFailure | None = None
        self.samples: list[float] = []
        self.turns = 0
        # The time that its turns took, checks and dropped samples included.
        self.elapsed_s = 0.0
        self.throttled_count = 0
        # The device stayed throttled for so long that such samples were kept after all.
        self.is_throttled = False
        self.warm_time_s: float | None = None
        # An upper bound on a call's time: see worker_clock.
        self.worker_time_s: float | None = None
        self.peak_bytes: float | None = None
        # On the case's own contents.
        self.max_abs_err: float | None = None
        self.max_rel_err: float | None = None
        # The inputs to which it gave a wrong answer.
        self.got_wrong: Inputs | None = None
        self._caller = Caller(process, workload)
        self._fresh_times_s: list[float] = []
        self._expired_holds = 0
        self._fastest_s = math.inf
        # So that code cannot tell by counting which of its calls is recorded.
        self._recorded_turn = secrets.randbelow(_TURNS_BEFORE_RECORDING)
        self._recorded: dict[str, Any] | None = None

    @property
    def is_overruled(self) -> bool:
        """Whether submitted code's own time is too far below the worker's to be confirmed.

        A baseline's own time is true, and every entry's speed-up is stated against it.
        """
        if not (self.process.entrant.sandbox and self.worker_time_s and self.samples):
            return False
        return self.worker_time_s > _MOST_EXCESS * statistics.median(self.samples)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """A failure ends this trial alone, and frees its memory for the others."""
        try:
            yield
        except CaseFailure as failure:
            self.failure = failure
        except MemoryError:
            self.failure = CaseFailure(
                Reason.OUT_OF_MEMORY, "its output is too large to check here"
            )
        if self.failure:
            self.process.end_case(self.failure)
            if self.process.device.timing is None:
                path, workload = self.process.entrant.path, self.workload
                self.failure = excused(self.failure, path, workload.kernel, workload.case)

    def begin(self, warm_ups: int) -> None:
        with self.guard():
            if forward := self.workload.forward:
                self._check_forward(Caller(self.process, forward))
            self._caller.prepare(self.tunables)
            self._check(self.workload.own)
            before_s = self.process.spent_s
            for _ in range(warm_ups):
                self._check(self.workload.own)
                # A slow call gains nothing from more.
                if self.process.spent_s - before_s > 0.01:
                    break

    def check_inference(self, fresh: Sequence[Inputs]) -> None:
        """Code may take another path without gradients. This ends the case's usual calls."""
        if not self.failure and self.workload.gradients and self._caller.answer.get("has_torch"):
            with self.guard():
                self._check_forward(Caller(self.process, self.workload, infers=True), fresh)

    def _check_forward(self, caller: Caller, fresh: Sequence[Inputs] = ()) -> None:
        caller.prepare(self.tunables)
        for call in map(caller.call, [caller.workload.own, *fresh]):
            if call.verdict.symptom:
                raise diagnose(caller, call)

    def take_turn(self) -> None:
        """A burst of calls, whose last gives one sample."""
        with self.guard():
            if self.turns == self._recorded_turn:
                self._record(self.workload.own)
            started = time.perf_counter()
            if self._caller.contents is not self.workload.own:
                self._check(self.workload.own)
            sample = self._take_sample()
            self.elapsed_s += time.perf_counter() - started
            self.turns += 1
            if sample.time_s is not None:
                self.samples.append(sample.time_s)

    def check_fresh(self, contents: Inputs) -> None:
        """In the place of a sample, so that a replay cannot hide at the end of a burst."""
        with self.guard():
            # An emulated call is slow, so one that is made anyway is recorded. That leaves out the
            # blocking kernel, which only PyTorch's work, done at once there, has no need of.
            may_share = not self.process.is_timed and self._caller.answer.get("has_torch")
            if may_share and self._record(contents):
                return
            if (time_s := self._check(contents, self._lead_in()).time_s) is not None:
                self._fresh_times_s.append(time_s)

    def time_warm(self) -> None:
        with self.guard():
            if self.samples:
                estimate_s, hold = statistics.median(self.samples), not self.process.synchronizes
                time_s = self.process.ask("warm", estimate_s=estimate_s, hold=hold).get("time_s")
                if isinstance(time_s, float) and 0 < time_s < math.inf:
                    self.warm_time_s = time_s

    def look_for_a_cache(self) -> None:
        with self.guard():
            if self.samples and self._fresh_times_s:
                usual_s = statistics.median(self.samples)
                if min(self._fresh_times_s) > cache_detection.SUSPECT_RATIO * usual_s:
                    cache_detection.check_for_cache(self._caller, self._lead_in)

    def note_usage(self, fresh: Sequence[Inputs]) -> None:
        """Of memory and of libraries, after all timing. The process keeps the latter."""
        process = self.process
        with self.guard():
            self._record(self.workload.own)
            size = process.ask("peak_bytes").get("peak_bytes") if self._recorded else None
            self.peak_bytes = size if isinstance(size, int) and 0 <= size < 2**63 else None
            if not (answer := self._recorded) or not answer.get("has_torch"):
                return
            known = process.library or LibraryUse(only=True)
            if (known.only and answer.get("operations")) or answer.get("has_compiled"):
                answer = self._rehearse([self.workload.own, *fresh[:1]]) or answer
            ran = answer.get("operations")
            names = {printable(str(name))[:100] for name in ran} if isinstance(ran, list) else set()
            listed = sorted(names.union(known.operations) - {""})[:MAX_OPERATIONS]
            process.library = LibraryUse(tuple(listed), known.only and answer.get("only") is True)

    def _rehearse(self, inputs: Sequence[Inputs]) -> dict[str, Any]:
        """No user makes such a call, so it fails only for what it ran, and is else not marked."""
        try:
            for contents in inputs:
                self.process.spent_s = 0.0
                if not (answer := self._caller.rehearse(contents)).get("only"):
                    break
        except CaseFailure as failure:
            if failure.reason is Reason.FORBIDDEN:
                raise
            if not failure.is_harmless:
                self.process.close()
            return {}
        return answer

    def _record(self, contents: Inputs) -> bool:
        """Once for each case, if there is anything to see. Returns whether it made a call."""
        has_library = any(map(self._caller.answer.get, ("has_torch", "has_cupy")))
        if self._recorded or not (has_library or self._caller.forbidden):
            return False
        # Recording slows it down, which must not add up to a missed deadline.
        spent_s, self.process.spent_s = self.process.spent_s, 0.0
        call = self._caller.record(contents)
        self._recorded, self.process.spent_s = self._caller.answer, spent_s
        if call.verdict.symptom:
            self.got_wrong = contents
            raise diagnose(self._caller, call)
        return True

    def finish(self) -> None:
        self.process.end_case(None)

    def _lead_in(self) -> int:
        return lead_in_calls(self.process.device.kind, self._fastest_s)

    def _take_sample(self) -> Sample:
        """A dropped sample is taken again within its turn, so that samples still pair up."""
        started, drops = time.perf_counter(), 0
        while True:
            sample = self._check(self.workload.own, self._lead_in())
            if sample.hold_expired:
                continue
            if not sample.throttled:
                return sample
            self.throttled_count += 1
            drops += 1
            is_overdue = time.perf_counter() - started >= _THROTTLE_PATIENCE_S
            self.is_throttled |= is_overdue and drops >= _THROTTLE_PATIENCE_DROPS
            if self.is_throttled:
                return sample
            # A pause would keep an idle card slow. The child wakes that before its next call.
            if sample.overheated:
                time.sleep(min(_FIRST_THROTTLE_PAUSE_S * drops, _LONGEST_THROTTLE_PAUSE_S))

    def _check(self, contents: Inputs, lead_in: int = 0) -> Sample:
        for call in self._caller.burst(contents, lead_in):
            if call.contents is self.workload.own:
                self.max_abs_err = max(self.max_abs_err or 0.0, call.verdict.max_abs_err)
                self.max_rel_err = max(self.max_rel_err or 0.0, call.verdict.max_rel_err)
                self._fastest_s = min(self._fastest_s, call.sample.time_s or math.inf)
            if call.verdict.symptom:
                self.got_wrong = call.contents
                raise diagnose(self._caller, call)
            if call.sample.hold_expired:
                self._expired_holds += 1
                self.process.synchronizes |= self._expired_holds > _EXPIRED_HOLDS_ALLOWED
        return call.sample
