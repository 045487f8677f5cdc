"""Measuring one case: the implementations take turns, round after round, in random order."""

import random
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress

from runner.measuring.sampling import MOST_SAMPLES, StoppingCriterion
from runner.measuring.trial import Trial
from runner.measuring.worker_clock import confirm_times
from runner.measuring.workload import Inputs, Workload

# Fresh contents always follow the last sample. They also come between samples, if this cheap.
_CHEAP_CONTENTS_S = 0.1
_ROUNDS_BETWEEN_LOOKS = 5
# Sampling ends at this share of --timeout, so that asking for more samples fails nobody.
_SHARE_OF_DEADLINE = 0.75

_random = random.SystemRandom()


def take_turns(
    trials: Sequence[Trial],
    workload: Workload,
    fresh: Sequence[Inputs],
    rule: StoppingCriterion,
    *,
    confirms: bool = False,
) -> None:
    """Every trial takes one sample in every round, so the machine's drift hits all alike.

    `fresh` follows the last sample. It is solved beforehand, while the device's memory is free.
    """
    for trial in trials:
        trial.process.spawn()
    for trial in _going(trials):
        trial.begin(warm_ups=_random.randint(1, 4) if trial.process.device.timing else 0)
    surprises = {_random.randint(1, 9), _random.randint(10, 29)}
    rounds = 0
    while going := list(_going(trials)):
        if _is_enough(going, rounds, rule):
            break
        if rounds in surprises and workload.cost_s < _CHEAP_CONTENTS_S:
            # The reference may not fit beside the implementations' buffers.
            with suppress(MemoryError):
                _check_fresh(going, workload.fresh())
        for trial in _going(going):
            trial.take_turn()
        rounds += 1
    for trial in _going(trials):
        trial.time_warm()
    for contents in fresh:
        _check_fresh(trials, contents)
    for trial in _going(trials):
        trial.look_for_a_cache()
    if confirms:
        confirm_times(list(_going(trials)), workload, fresh)
    for trial in _going(trials):
        trial.note_usage(fresh)
        trial.check_inference(fresh)
        trial.finish()


def _is_enough(trials: Sequence[Trial], rounds: int, rule: StoppingCriterion) -> bool:
    is_late = any(t.process.spent_s >= _SHARE_OF_DEADLINE * t.process.timeout_s for t in trials)
    if rounds >= MOST_SAMPLES or (is_late and rounds >= min(rule.fewest, StoppingCriterion.fewest)):
        return True
    if any(sum(trial.samples) < rule.least_s for trial in trials):
        return False
    # The budgets are pooled: what a fast trial leaves keeps the slow ones beside it.
    if rule.is_spent(rounds, statistics.fmean(trial.elapsed_s for trial in trials)):
        return True
    return rounds % _ROUNDS_BETWEEN_LOOKS == 0 and all(
        rule.is_tight(trial.samples, trial.process.tick_s) for trial in trials
    )


def _check_fresh(trials: Sequence[Trial], contents: Inputs) -> None:
    for trial in _going(trials):
        trial.check_fresh(contents)


def _going(trials: Sequence[Trial]) -> Iterator[Trial]:
    """Those without a failure, in random order."""
    return (trial for trial in _random.sample(trials, len(trials)) if trial.failure is None)
