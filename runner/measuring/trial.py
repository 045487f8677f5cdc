"""One implementation's whole record on one case."""

import math
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager

from runner.devices.base import Sample
from runner.measuring import memo
from runner.measuring.caller import Caller
from runner.measuring.contestant import Contestant, Tunables
from runner.measuring.diagnosis import diagnose
from runner.measuring.workload import Contents, Workload
from runner.reasons import Reason, Setback

# One expired hold may be a kernel that was compiled late; a second is a habit.
_EXPIRED_HOLDS_ALLOWED = 1
_FIRST_THROTTLE_PAUSE_S = 0.05
_THROTTLE_PATIENCE_S = 3.0


class Trial:
    def __init__(self, contestant: Contestant, workload: Workload, tunables: Tunables) -> None:
        self.contestant, self.workload, self.tunables = contestant, workload, tunables
        self.setback: Setback | None = None
        self.samples: list[float] = []
        self.turns = 0
        # The time that its turns took, checks included.
        self.elapsed_s = 0.0
        self.throttled_count = 0
        # The device stayed throttled for so long that such samples were kept after all.
        self.is_throttled = False
        self.warm_time_s: float | None = None
        # On the case's own contents.
        self.max_abs_err: float | None = None
        self.max_rel_err: float | None = None
        # The inputs to which it gave a wrong answer.
        self.got_wrong: Contents | None = None
        self._caller = Caller(contestant, workload)
        self._fresh_times_s: list[float] = []
        self._expired_holds = 0
        self._paused_s = 0.0

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """A setback ends this trial alone, and frees its memory for the others."""
        try:
            yield
        except Setback as setback:
            self.setback = setback
        except MemoryError:
            self.setback = Setback(Reason.OUT_OF_MEMORY, "its output is too large to check here")
        if self.setback:
            self.contestant.end_case(self.setback)

    def begin(self, warm_ups: int) -> None:
        with self._guard():
            self._caller.prepare(self.tunables)
            self._check(self.workload.own)
            before_s = self.contestant.spent_s
            for _ in range(warm_ups):
                self._check(self.workload.own)
                # A slow call gains nothing from more.
                if self.contestant.spent_s - before_s > 0.01:
                    break

    def take_turn(self) -> None:
        with self._guard():
            started = time.perf_counter()
            while not self._counts(sample := self._check(self.workload.own)):
                started = time.perf_counter()
            self.elapsed_s += time.perf_counter() - started
            self.turns += 1
            if sample.time_s is not None:
                self.samples.append(sample.time_s)

    def check_fresh(self, contents: Contents) -> None:
        with self._guard():
            if (time_s := self._check(contents).time_s) is not None:
                self._fresh_times_s.append(time_s)

    def time_warm(self) -> None:
        with self._guard():
            if self.samples:
                estimate_s, hold = statistics.median(self.samples), not self.contestant.synchronizes
                time_s = self.contestant.ask("warm", estimate_s=estimate_s, hold=hold).get("time_s")
                if isinstance(time_s, float) and 0 < time_s < math.inf:
                    self.warm_time_s = time_s

    def finish(self) -> None:
        with self._guard():
            if self.samples and self._fresh_times_s:
                usual_s = statistics.median(self.samples)
                if min(self._fresh_times_s) > memo.SUSPECT_RATIO * usual_s:
                    memo.check_for_cache(self._caller)
            self.contestant.end_case(None)

    def _check(self, contents: Contents) -> Sample:
        call = self._caller.call(contents)
        if contents is self.workload.own:
            self.max_abs_err = max(self.max_abs_err or 0.0, call.verdict.max_abs_err)
            self.max_rel_err = max(self.max_rel_err or 0.0, call.verdict.max_rel_err)
        if call.verdict.symptom:
            self.got_wrong = contents
            raise diagnose(self._caller, call)
        if call.sample.hold_expired:
            self._expired_holds += 1
            self.contestant.synchronizes |= self._expired_holds > _EXPIRED_HOLDS_ALLOWED
        return call.sample

    def _counts(self, sample: Sample) -> bool:
        """A dropped sample is taken again within its turn, so that samples still pair up."""
        if sample.hold_expired:
            return False
        if not sample.throttled:
            return True
        self.throttled_count += 1
        self.is_throttled = self._paused_s >= _THROTTLE_PATIENCE_S
        if not self.is_throttled:
            pause_s = min(_FIRST_THROTTLE_PAUSE_S * self.throttled_count, 0.5)
            self._paused_s += pause_s
            time.sleep(pause_s)
        return self.is_throttled
