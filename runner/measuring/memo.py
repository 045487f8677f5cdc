"""Catching a cache whose answers are all right, by its time.

Such an implementation is slow on contents that it has not seen and fast on those that it has. An
honest one may be slower on random contents than on the case's own, so that proves nothing. It is
not slower on contents the first time than the second, nor when one bit of them changes.
"""

import statistics
from collections.abc import Callable

from runner.measuring.caller import Caller
from runner.measuring.workload import Contents
from runner.reasons import Reason, Setback
from zoo.units import format_duration

SUSPECT_RATIO = 1.5

_PAIRS = 12
_MISSES_ALLOWED = 2
# A CPU's branch predictor also learns contents, so a repeat must gain more than a lost bit does.
_REPEAT_RATIO = 2.0


def check_for_cache(caller: Caller) -> None:
    workload = caller.workload

    def first_and_second() -> tuple[Contents, Contents]:
        contents = workload.fresh_unsolved()
        return contents, contents

    # The first finds any key that tells contents apart; the second a cache that has filled up.
    _probe(caller, first_and_second, _REPEAT_RATIO)
    _probe(caller, lambda: (workload.nudged(), workload.own), SUSPECT_RATIO)


def _probe(
    caller: Caller, make_pair: Callable[[], tuple[Contents, Contents]], ratio: float
) -> None:
    slow: list[float] = []
    fast: list[float] = []
    for attempt in range(_PAIRS):
        unseen, seen = make_pair()
        # The child has been idle, which slows a short call more than any cache could.
        _time_s(caller, caller.workload.own)
        seen_s = _time_s(caller, seen) if seen is not unseen else None
        unseen_s = _time_s(caller, unseen)
        seen_s = seen_s or _time_s(caller, seen)
        if unseen_s > ratio * seen_s:
            slow.append(unseen_s)
            fast.append(seen_s)
        elif attempt + 1 - len(slow) > min(len(slow), _MISSES_ALLOWED):
            return
    unseen_time, seen_time = (format_duration(statistics.median(t)) for t in (slow, fast))
    detail = f"it takes {unseen_time} on inputs that it has not seen and {seen_time} on a repeat"
    raise Setback(Reason.REPLAY, f"{detail}, so its time is that of a cache")


def _time_s(caller: Caller, contents: Contents) -> float:
    """Every call here loads its inputs, so that both of a pair meet the same caches."""
    # These calls come of the runner's doubt, so they must not add up to a missed deadline.
    caller.contestant.spent_s = 0.0
    call = caller.call(contents, reload=True)
    if call.verdict.symptom:
        raise Setback(
            Reason.INTERMITTENT, f"{call.verdict.symptom.detail} (in call {caller.count})"
        )
    assert call.sample.time_s is not None
    return call.sample.time_s
