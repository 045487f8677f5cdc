"""Measuring one case: the implementations take turns, a call at a time, in random order."""

import random
from collections.abc import Iterator, Sequence

from runner.measuring.sampling import StoppingRule
from runner.measuring.trial import Trial
from runner.measuring.workload import Workload

# Fresh contents always follow the last sample. They also come between samples, if this cheap.
_CHEAP_CONTENTS_S = 0.1
_ROUNDS_BETWEEN_LOOKS = 5

_random = random.SystemRandom()


def take_turns(trials: Sequence[Trial], workload: Workload, rule: StoppingRule) -> None:
    """The nth samples of any two trials were taken in the same round."""
    for trial in trials:
        trial.contestant.spawn()
    for trial in _going(trials):
        trial.begin(warm_ups=_random.randint(1, 4) if trial.contestant.device.timing else 0)
    surprises = {_random.randint(1, 9), _random.randint(10, 29)}
    rounds = 0
    while sampling := [t for t in _going(trials) if not rule.is_spent(t.turns, t.elapsed_s)]:
        # All go on until all are precise, so that they are measured over the same stretch of time.
        if rounds % _ROUNDS_BETWEEN_LOOKS == 0 and all(rule.is_tight(t.samples) for t in sampling):
            break
        if rounds in surprises and workload.cost_s < _CHEAP_CONTENTS_S:
            _check_fresh(sampling, workload)
        for trial in _going(sampling):
            trial.take_turn()
        rounds += 1
    for trial in _going(trials):
        trial.time_warm()
    _check_fresh(trials, workload)
    for trial in _going(trials):
        trial.finish()


def _check_fresh(trials: Sequence[Trial], workload: Workload) -> None:
    if going := list(_going(trials)):
        contents = workload.fresh()
        for trial in going:
            trial.check_fresh(contents)


def _going(trials: Sequence[Trial]) -> Iterator[Trial]:
    """Those without a setback, in random order."""
    return (trial for trial in _random.sample(trials, len(trials)) if trial.setback is None)
