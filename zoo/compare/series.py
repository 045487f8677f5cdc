"""Which submissions on one side answer to which on the other.

Names matter only where a side holds several kernels, devices or implementations.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from zoo.errors import excerpt
from zoo.results import RunResult

_Groups = dict[str, list[RunResult]]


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
