"""The flags that say when sampling stops. They have the names that nvbench gives them."""

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from runner.cli.command import number
from runner.measuring.sampling import MOST_SAMPLES, StoppingCriterion, median_uncertainty
from zoo.metrics import TICK
from zoo.results import CaseResult, RunResult

_count = number(
    lambda n: 1 <= n <= MOST_SAMPLES and n.is_integer(), f"a whole number from 1 to {MOST_SAMPLES}"
)
_seconds = number(lambda s: 0 <= s < math.inf, "a number of seconds, such as 0.5")
_percent = number(lambda p: 0 < p <= 100, "a percentage above 0 and up to 100, such as 0.5", "%")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("when sampling stops").add_argument
    add(
        "--min-samples",
        metavar="N",
        type=_count,
        help=f"take at least this many samples of each case (default: {StoppingCriterion.fewest})",
    )
    add(
        "--min-time",
        metavar="SECONDS",
        type=_seconds,
        help="go on until each implementation's samples of a case add up to this",
    )
    add(
        "--max-noise",
        metavar="PERCENT",
        type=_percent,
        # argparse reads a single % as the start of a format.
        help="go on until each time is known to within this, with 95%% confidence",
    )


def rule_of(options: Namespace) -> StoppingCriterion:
    samples, time_s, percent = options.min_samples, options.min_time, options.max_noise
    rule = StoppingCriterion(least_s=time_s or 0.0)
    if samples is not None:
        rule = replace(rule, fewest=int(samples), most=max(rule.most, int(samples)))
    if percent is not None:
        rule = replace(rule, precision=percent / 100, most=MOST_SAMPLES, budget_s=math.inf)
    return rule


def shortfalls(options: Namespace, submissions: Sequence[RunResult]) -> Iterator[str]:
    """A sentence for each flag that the deadline, or the most samples, kept from being met."""
    samples, time_s, percent = options.min_samples, options.min_time, options.max_noise
    unmet: dict[str, Callable[[CaseResult], bool]] = {}
    if samples:
        unmet[f"--min-samples {samples:.0f}"] = lambda case: len(case.samples) < samples
    if time_s:
        unmet[f"--min-time {time_s:g}"] = lambda case: sum(case.samples) < time_s
    if percent:
        unmet[f"--max-noise {percent:g}"] = lambda case: _uncertainty(case) > percent / 100
    timed = [case for submission in submissions for case in submission.cases if case.samples]
    for flag, is_unmet in unmet.items():
        if short := [case for case in timed if is_unmet(case)]:
            is_full = all(len(case.samples) >= MOST_SAMPLES for case in short)
            if time_s and flag.startswith("--min-time"):
                is_full = all(fmean(case.samples) * MOST_SAMPLES < time_s for case in short)
            why = f"a case keeps at most {MOST_SAMPLES:,} samples"
            why = why if is_full else "a longer --timeout allows more samples"
            first = short[0]
            got = f"{len(first.samples):,} samples, {sum(first.samples):.3g} s in all"
            got += f", known to {_uncertainty(first):.2%}" if _uncertainty(first) < 1 else ""
            yield (
                f"{flag} was not reached for {len(short)} of {len(timed)} times; {why}. "
                f"For example, {first.id} has {got}."
            )


def _uncertainty(case: CaseResult) -> float:
    tick_s = next((metric.value for metric in case.metrics if metric.name == TICK), 0.0)
    return median_uncertainty(case.samples, tick_s)
