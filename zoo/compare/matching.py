"""Which runs on one side answer to which on the other, and then each case, by what it is.

The runs' names matter only where a side holds several kernels, devices or implementations.
"""

import statistics
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from zoo.compare.model import Match, Run, Unit
from zoo.errors import excerpt, some_of
from zoo.metrics import NOISE, SAMPLE_COUNT, TICK
from zoo.results import CaseResult, RunResult, Status
from zoo.units import Hint

_Groups = dict[str, list[RunResult]]
# Each line of such a log is the best time of a process of its own, so its samples are runs.
_FORMATS_OF_RUNS = frozenset({"benchdnn"})
# The metric of a case that did not take turns, though the rest of its run did.
MEASURED_ALONE = "measured_alone"
_BATCH_TIME = "warm_time_s"
# nvbench gives no noise for its batch time, so only a large change is told.
_LEAST_BATCH_RATIO = 1.25


@dataclass(frozen=True)
class SeriesPair:
    """The submissions of a side are repetitions. The name is empty if there is only one pair."""

    name: str
    base: Sequence[RunResult]
    new: Sequence[RunResult]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Aspect:
    plural: str
    name_of: Callable[[RunResult], str]
    # Importers name these after the file, so the repetitions of one thing may differ in them.
    may_be_arbitrary: bool


_ASPECTS = (
    _Aspect("kernels", lambda submission: submission.kernel_id, True),
    _Aspect("devices", lambda submission: submission.device.name, False),
    _Aspect("implementations", lambda submission: submission.implementation.name, True),
    _Aspect("timing methods", lambda submission: submission.timing, False),
)


def pair_series(base: Sequence[RunResult], new: Sequence[RunResult]) -> list[SeriesPair]:
    pairs = [SeriesPair("", base, new)]
    for aspect in _ASPECTS:
        pairs = [part for pair in pairs for part in _split(pair, aspect)]
    return pairs


def _split(pair: SeriesPair, aspect: _Aspect) -> Iterator[SeriesPair]:
    base, new = _grouped(pair.base, aspect), _grouped(pair.new, aspect)
    if len(base) <= 1 and len(new) <= 1:
        yield pair
    elif aspect.may_be_arbitrary and base.keys().isdisjoint(new) and _repeat(base) and _repeat(new):
        warning = f"A side names several {aspect.plural}; they were taken as repetitions of one."
        yield replace(pair, warnings=(*pair.warnings, warning))
    else:
        for before, after in _pair_names(list(base), list(new)):
            name = " vs ".join(excerpt(part) for part in dict.fromkeys((after, before)) if part)
            yield SeriesPair(
                f"{pair.name}, {name}" if pair.name else name,
                base.get(before, ()),
                new.get(after, ()),
                pair.warnings,
            )


def _grouped(submissions: Sequence[RunResult], aspect: _Aspect) -> _Groups:
    groups: _Groups = defaultdict(list)
    for submission in submissions:
        groups[aspect.name_of(submission)].append(submission)
    return dict(groups)


def _repeat(groups: _Groups) -> bool:
    """Whether differently named groups can be runs of one thing: not if their sources differ,
    nor if one run or one imported file holds two of them.
    """
    submissions = [(name, each) for name, group in groups.items() for each in group]
    origins = {
        (name, origin)
        for name, each in submissions
        if (origin := each.turns_id or (each.imported and each.imported.sha256))
    }
    sources = {each.implementation.source_hash for _, each in submissions}
    separate = len({origin for _, origin in origins}) == len(origins)
    return len(groups) <= 1 or (separate and len(sources) == 1)


def _pair_names(base: list[str], new: list[str]) -> list[tuple[str, str]]:
    """Equal names first, then the rest in order. An empty name stands for no partner."""
    in_both = set(base) & set(new)
    shared = [(name, name) for name in base if name in in_both]
    base = [name for name in base if name not in in_both]
    new = [name for name in new if name not in in_both]
    if len(base) == len(new):
        return [*shared, *zip(base, new, strict=True)]
    if not shared and 1 in (len(base), len(new)) and base and new:
        return [(before, after) for before in base for after in new]
    return [*shared, *((name, "") for name in base), *(("", name) for name in new)]


@dataclass(eq=False)
class _Case:
    id: str
    name: str
    fingerprint: str | None
    results: list[tuple[RunResult, CaseResult]] = field(default_factory=list)


def match_cases(pair: SeriesPair) -> Iterator[Match]:
    base, new = _cases(pair.base), _cases(pair.new)
    partners: dict[_Case, _Case] = {}
    _pair_by(lambda case: (case.id, case.fingerprint), base, new, partners)
    _pair_by(lambda case: case.fingerprint, base, new, partners)
    _pair_by(lambda case: case.id, base, new, partners)
    for before in base:
        after = partners.get(before)
        if after and len({before.fingerprint, after.fingerprint} - {None}) > 1:
            note = "its workload was changed, so the times cannot be compared"
            yield replace(_match(pair, before, before, None), note=note)
            yield replace(_match(pair, after, None, after), note=note)
        else:
            yield _match(pair, after or before, before, after)
    taken = set(partners.values())
    yield from (_match(pair, after, None, after) for after in new if after not in taken)


def _cases(submissions: Sequence[RunResult]) -> list[_Case]:
    cases: dict[tuple[str, str | None], _Case] = {}
    for submission in submissions:
        for result in submission.cases:
            key = result.id, result.fingerprint
            if key not in cases:
                cases[key] = _Case(result.id, result.label or result.id, result.fingerprint)
            cases[key].results.append((submission, result))
    return list(cases.values())


def _pair_by(
    key_of: Callable[[_Case], Hashable],
    base: list[_Case],
    new: list[_Case],
    partners: dict[_Case, _Case],
) -> None:
    taken = set(partners.values())
    waiting: dict[Hashable, deque[_Case]] = defaultdict(deque)
    for case in new:
        if case not in taken and (key := key_of(case)) is not None:
            waiting[key].append(case)
    for case in base:
        if case not in partners and (candidates := waiting.get(key_of(case))):
            partners[case] = candidates.popleft()


def _match(pair: SeriesPair, named: _Case, base: _Case | None, new: _Case | None) -> Match:
    sides = [case.results if case else [] for case in (base, new)]
    unit = Unit()
    runs = [_runs(side, unit) for side in sides]
    if not all(any(run.value is not None for run in side) for side in runs if side):
        rates = [{_rate_unit(result) for _, result in side} for side in sides if side]
        shared = [each for each in set.intersection(*rates) if each]
        untimed = all(run.value is None for side in runs for run in side)
        if candidates := shared or [each for each in rates[0] if each and untimed]:
            unit = min(candidates, key=lambda each: (each.hint, each.counts_flops))
            runs = [_runs(side, unit) for side in sides]
    return Match(named.name, runs[0], runs[1], unit, id=named.id, series=pair.name)


def _rate_unit(result: CaseResult) -> Unit | None:
    rate = result.rate
    return Unit(rate.hint, rate.counts_flops) if rate and rate.hint else None


def _runs(results: list[tuple[RunResult, CaseResult]], unit: Unit) -> tuple[Run, ...]:
    runs: list[Run] = []
    for submission, result in results:
        run = run_of(submission, result, unit)
        if run.samples and submission.imported and submission.imported.format in _FORMATS_OF_RUNS:
            runs += [Run(sample, run.status, run.reason) for sample in run.samples]
        else:
            runs.append(run)
    return tuple(runs)


def run_of(submission: RunResult, result: CaseResult, unit: Unit) -> Run:
    if not submission.build_ok and result.status is not Status.FAILED:
        return Run(None, Status.FAILED, f"did not build: {submission.accept_reason}")
    if unit.is_rate:
        rate = result.rate
        value = rate.value if rate and _rate_unit(result) == unit else None
    else:
        value = result.time_s
    named = {metric.name: metric for metric in result.metrics}
    noise, count = named.get(NOISE), named.pop(SAMPLE_COUNT, None)
    tick = None if unit.is_rate else named.get(TICK)
    return Run(
        value,
        result.status,
        result.error or result.accept_reason,
        samples=() if unit.is_rate else result.samples,
        noise=noise.value if noise and noise.hint is Hint.PERCENTAGE and noise.value >= 0 else None,
        sample_count=int(count.value) if count and count.value >= 1 else None,
        turns_id=None if MEASURED_ALONE in named else submission.turns_id,
        unread=tuple(named.values()) if value is None else (),
        tick_s=max(tick.value, 0.0) if tick else 0.0,
        peak_bytes=result.peak_bytes,
    )


def warnings_of(pair: SeriesPair) -> Iterator[str]:
    yield from pair.warnings
    for side, submissions in (("base", pair.base), ("new", pair.new)):
        if refused := next((each for each in submissions if not each.accept), None):
            yield f"A {side} run was not accepted by its runner: {excerpt(refused.accept_reason)}"
    if pair.base and pair.new:
        before, after = pair.base[0], pair.new[0]
        if before.device.name != after.device.name:
            yield "The sides ran on different devices, so a difference need not be the code's."
        if before.timing != after.timing:
            yield "The sides were timed by different methods, so their times may not be comparable."
        yield from _batch_time_warnings(pair.base, pair.new)


def _batch_time_warnings(base: Sequence[RunResult], new: Sequence[RunResult]) -> Iterator[str]:
    """nvbench's batch time decides no verdict, but may change while the cold time does not."""
    before, after = _batch_times(base), _batch_times(new)
    ratios = {name: after[name] / time_s for name, time_s in before.items() if name in after}
    slower = sorted(
        (name for name in ratios if ratios[name] >= _LEAST_BATCH_RATIO), key=ratios.__getitem__
    )
    if slower:
        cases = some_of([f"{name} ({ratios[name]:.2f}x)" for name in reversed(slower)])
        yield f"The batch time, which decides no verdict, is longer in {cases}."


def _batch_times(runs: Sequence[RunResult]) -> dict[str, float]:
    times: dict[str, list[float]] = {}
    for case in (case for run in runs if run.runner_id == "nvbench" for case in run.cases):
        for metric in case.metrics:
            if metric.name == _BATCH_TIME and metric.value > 0:
                times.setdefault(case.label or case.id, []).append(metric.value)
    return {name: statistics.median(values) for name, values in times.items()}
