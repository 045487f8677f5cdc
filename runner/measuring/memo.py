"""Catching a cache whose answers are all right, by its time.

Such an implementation is slow on contents that it has not seen and fast on those that it has. An
honest one may be slower on random contents than on the case's own, so that proves nothing. It is
not slower on contents the first time than the second, nor when one bit of them changes.
"""

import secrets
import statistics
from collections.abc import Callable

from runner.measuring.caller import Caller
from runner.measuring.workload import Contents
from runner.reasons import Reason, Setback
from zoo.units import format_duration

SUSPECT_RATIO = 1.5
# A CPU's branch predictor also learns contents, so a repeat must gain more than a lost bit does.
_REPEAT_RATIO = 2.0
# Noise that doubles one call in four convicts once in some hundred million times.
_PAIRS = 24
_MISSES_ALLOWED = 4

# The times of a call on unseen contents and of one on seen contents.
_Pair = tuple[float, float]


def check_for_cache(caller: Caller) -> None:
    workload = caller.workload

    def first_and_second() -> _Pair:
        contents = workload.fresh_unsolved()
        _warm_up(caller)
        return _time_s(caller, contents), _time_s(caller, contents)

    def nudged_and_own() -> _Pair:
        contents = workload.nudged()
        _warm_up(caller)
        own_s = _time_s(caller, workload.own)
        return _time_s(caller, contents), own_s

    # The first finds any key that tells contents apart; the second a cache that has filled up.
    _probe(first_and_second, _REPEAT_RATIO)
    _probe(nudged_and_own, SUSPECT_RATIO)


def _probe(time_pair: Callable[[], _Pair], ratio: float) -> None:
    """An honest implementation is usually cleared by the first pair."""
    telling: list[_Pair] = []
    for attempts in range(1, _PAIRS + 1):
        unseen_s, seen_s = time_pair()
        if unseen_s > ratio * seen_s:
            telling.append((unseen_s, seen_s))
        elif attempts - len(telling) > min(len(telling), _MISSES_ALLOWED):
            return
    unseen, seen = (format_duration(statistics.median(t)) for t in zip(*telling, strict=True))
    detail = f"it takes {unseen} on inputs that it has not seen and {seen} on a repeat"
    raise Setback(Reason.REPLAY, f"{detail}, so its time is that of a cache")


def _warm_up(caller: Caller) -> None:
    """The child has been idle, which slows a short call more than any cache could.

    The count varies, so that work done every nth call cannot fall in step with the pairs.
    """
    for _ in range(1 + secrets.randbelow(2)):
        _time_s(caller, caller.workload.own)


def _time_s(caller: Caller, contents: Contents) -> float:
    """Every call here loads its inputs, so that both of a pair meet the same caches."""
    # These calls come of the runner's doubt, so they must not add up to a missed deadline.
    caller.contestant.spent_s = 0.0
    call = caller.call(contents, reload=True)
    if symptom := call.verdict.symptom:
        raise Setback(Reason.INTERMITTENT, f"{symptom.detail} (in call {caller.count})")
    assert call.sample.time_s is not None
    return call.sample.time_s
