"""How a board came to be as it is: its records, its leading score, and its latest changes."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC
from itertools import pairwise
from typing import Literal, NamedTuple, TypedDict

from leaderboard.series.scores import PackedRun

TREND_POINTS = 30
# Noise seldom goes past six of its typical reversals. A change of half is shown in any case.
_LEAST_IN_REVERSALS, _ALWAYS_SHOWN = 6, math.log(1.5)
_LARGEST_EXPONENT = 700

Scored = tuple[PackedRun, float]


class ScoreChange(TypedDict):
    """An entry's latest change of note. It is kept in its board's summary."""

    kind: Literal["slower", "faster", "won", "fails"]
    entry_id: int
    submission_id: int
    # What it is held against: the entry's run before or, if it won, the former leader's.
    previous_id: int | None
    previous_entry_id: int
    # New over old, as times. Above 1 is slower.
    ratio: float | None
    commit_id: str
    # Its place in the board's order, as ISO 8601.
    placed_at: str


class Course(NamedTuple):
    # The best current score, after each of the latest runs that set or changed it.
    trend: list[float]
    # Newest first.
    changes: list[ScoreChange]
    # By entry whose score is jumpy: the largest change that is noise, in place of the margin.
    noise: dict[int, float]


class _Held(NamedTuple):
    # The logarithm of a time, or of the inverse of a rate.
    cost: float
    score: float
    run: PackedRun | None


class _Event(NamedTuple):
    run: PackedRun
    # The entry that it is held against, and how that stood.
    other_id: int
    old: _Held
    # None if it fails.
    new: _Held | None


def least_change(values: Sequence[float], margin: float) -> float:
    """The smallest ratio between two runs that is no noise. A jumpy series raises the `margin`.

    Its steps alone do not show that, as each of a tuned kernel's may be large. Noise turns back.
    """
    steps = [math.log(b) - math.log(a) for a, b in pairwise(values[-TREND_POINTS:])]
    reversals = [min(abs(a), abs(b)) for a, b in pairwise(steps) if a * b < 0]
    is_jumpy = len(reversals) >= max(2, len(steps) / 3)
    own = _LEAST_IN_REVERSALS * statistics.median_low(reversals) if is_jumpy else 0
    return max(1 + margin, math.exp(min(own, _ALWAYS_SHOWN)))


def records(scored: Sequence[Scored], *, higher_is_better: bool) -> Iterator[Scored]:
    """The runs that beat all before them. Of entries that were measured together, the best."""
    sign, best = -1 if higher_is_better else 1, None
    for run, score in scored:
        if score and (best is None or sign * score < sign * best[1]):
            if best and best[0].dated_at != run.dated_at:
                yield best
            best = run, score
    if best:
        yield best


def follow(
    scored: Sequence[Scored], ranked: Mapping[int, float], margin: float, *, higher_is_better: bool
) -> Course:
    """`ranked` has today's scores by entry, for those whose runs are older than all of these."""
    sign = -1 if higher_is_better else 1
    own = defaultdict(list)
    for run, score in scored:
        if score:
            own[run.entry_id].append(score)
    ratios = {pk: least_change(scores, margin) for pk, scores in own.items()}
    least = {pk: math.log(ratio) for pk, ratio in ratios.items()}
    jumpy = {pk: ratio - 1 for pk, ratio in ratios.items() if ratio > 1 + margin}
    last = {pk: _Held(sign * math.log(s), s, None) for pk, s in ranked.items() if pk not in own}
    standing = dict(last)
    leader = _best(standing)
    trend: dict[object, float] = {}
    events: dict[int, list[_Event]] = defaultdict(list)
    before_last: dict[int, _Held] = {}
    for run, score in scored:
        pk, former = run.entry_id, leader
        if score:
            new = _Held(sign * math.log(score), score, run)
            if pk not in standing:
                events[pk].clear()
            if leader is not None and leader != pk and _wins(new, standing[leader], least[pk]):
                events[pk].append(_Event(run, leader, standing[leader], new))
            elif pk in last and _differs(new, last[pk], least[pk]):
                is_back = not _differs(new, before_last[pk], least[pk])
                _add_step(events[pk], _Event(run, pk, last[pk], new), is_back=is_back)
            before_last[pk] = last.get(pk, new)
            last[pk] = standing[pk] = new
            if leader == pk:
                leader = _best(standing)
            elif leader is None or new.cost < standing[leader].cost:
                leader = pk
        elif run.is_broken and pk in standing:
            events[pk].append(_Event(run, pk, standing.pop(pk), None))
            leader = _best(standing) if leader == pk else leader
        else:
            continue
        if leader is not None and pk in (leader, former):
            trend[run.placed_at, run.dated_at] = standing[leader].score
    found = [_describe(*own[-1]) for own in events.values() if own]
    found.sort(key=lambda change: (change["placed_at"], change["submission_id"]), reverse=True)
    return Course(list(trend.values())[-TREND_POINTS:], found, jumpy)


def _add_step(events: list[_Event], step: _Event, *, is_back: bool) -> None:
    """A run that stood out is forgotten when the next is back where it was."""
    if not is_back:
        events.append(step)
    elif events and events[-1].new is step.old:
        events.pop()


def _best(standing: Mapping[int, _Held]) -> int | None:
    return min(standing, key=lambda pk: standing[pk].cost, default=None)


def _wins(new: _Held, leader: _Held, least: float) -> bool:
    """Entries that were measured together come one after another, and none took the lead away."""
    is_later = not (new.run and leader.run and new.run.dated_at == leader.run.dated_at)
    return is_later and new.cost < leader.cost - least


def _differs(new: _Held, old: _Held, least: float) -> bool:
    if new.run and old.run and new.run.problem_key != old.run.problem_key:
        return False
    is_repeat = new.run and old.run and new.run.code and new.run.code == old.run.code
    return abs(new.cost - old.cost) > least and not is_repeat


def _describe(run: PackedRun, other_id: int, old: _Held, new: _Held | None) -> ScoreChange:
    step = new and max(min(new.cost - old.cost, _LARGEST_EXPONENT), -_LARGEST_EXPONENT)
    change = ScoreChange(
        kind="fails",
        entry_id=run.entry_id,
        submission_id=run.submission_id,
        previous_id=old.run.submission_id if old.run else None,
        previous_entry_id=other_id,
        ratio=None if step is None else math.exp(step),
        commit_id="" if run.dirty else run.commit_id[:64],
        placed_at=run.placed_at.replace(tzinfo=UTC).isoformat(timespec="microseconds"),
    )
    if step is not None:
        change["kind"] = "won" if other_id != run.entry_id else "slower" if step > 0 else "faster"
    return change
