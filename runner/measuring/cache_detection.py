"""Catching a cache whose answers are all right, by its time.

Such an implementation is slow on contents that it has not seen and fast on those that it has. An
honest one may be slower on random contents than on the case's own, so that proves nothing. Nor
does a first call that is slower than the second, for a CPU's branch predictor learns contents too.
But only a cache cares about the last bits of floats.
"""

import secrets
import statistics
from collections.abc import Callable

from runner.measuring.caller import Caller
from runner.measuring.sampling import lead_in_calls
from runner.measuring.workload import Inputs
from runner.reasons import CaseFailure, Reason
from zoo.units import format_duration

SUSPECT_RATIO = 1.5
# For weaker evidence: integers have no last bit to spare, and a case's own may sit on a threshold.
_WIDE_RATIO = 3.0
# Noise that hits one pair in four convicts once in some hundred million times.
_PAIRS = 24
_MISSES_ALLOWED = 4

# The times of a call on unseen contents and of one on seen contents.
_Pair = tuple[float, float]


def check_for_cache(caller: Caller, lead_in: Callable[[], int] = lambda: 0) -> None:
    """Each call of a pair ends a burst, as a sample does, so a short-lived cache shows too."""
    workload = caller.workload

    def first_and_second() -> _Pair:
        similar = workload.fresh_unsolved()
        contents = workload.shrunk(similar)
        call_s = _warm_up(caller, similar if workload.has_floats else workload.own)
        # These contents may be far slower than the case's own. And with no similar ones to learn
        # from, a long burst would teach the branch predictor the second call alone.
        most = lead_in_calls(caller.process.device.kind, call_s) if workload.has_floats else 1
        calls = min(lead_in(), max(most, 1))
        return _time_s(caller, contents, calls), _time_s(caller, contents, calls)

    def shrunk_and_own() -> _Pair:
        contents = workload.shrunk(workload.own)
        _warm_up(caller, workload.own)
        own_s = _time_s(caller, workload.own, lead_in())
        return _time_s(caller, contents, lead_in()), own_s

    # The first finds a key made of all the contents or a sample; the second a cache that is full.
    _probe(first_and_second, SUSPECT_RATIO if workload.has_floats else _WIDE_RATIO)
    if workload.has_floats:
        _probe(shrunk_and_own, _WIDE_RATIO)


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
    raise CaseFailure(Reason.REPLAY, f"{detail}, so its time is that of a cache")


def _warm_up(caller: Caller, contents: Inputs) -> float:
    """The child has been idle, which slows a short call more than any cache could.

    The count varies, so that work done every nth call cannot fall in step with the pairs.
    """
    return min(_time_s(caller, contents) for _ in range(1 + secrets.randbelow(2)))


def _time_s(caller: Caller, contents: Inputs, lead_in: int = 0) -> float:
    """Every timed call here loads its inputs, so that both of a pair meet the same caches."""
    # These calls come of the runner's doubt, so they must not add up to a missed deadline.
    caller.process.spent_s = 0.0
    for call in caller.burst(contents, lead_in, reload=True):
        if symptom := call.verdict.symptom:
            raise CaseFailure(Reason.INTERMITTENT, f"{symptom.detail} (in call {caller.count})")
    assert call.sample.time_s is not None
    return call.sample.time_s
