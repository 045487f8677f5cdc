"""Choosing the cases and the entries that a ranking is over."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from leaderboard.models import CaseState
from leaderboard.rankings.types import BoardCase
from zoo.errors import InputError, Problem, excerpt
from zoo.stats.scoring import Shares

MAX_PATTERNS = 100
MAX_PATTERN_LENGTH = 500


@dataclass(frozen=True)
class Selection:
    """The preset's cases that match any glob and are among the names. Empty parts choose all."""

    preset: str | None = None
    globs: Sequence[str] = ()
    names: Sequence[str] | None = None
    # By case name, in place of their calls. A case without one weighs 1, and 0 leaves it out.
    weights: Mapping[str, float] = field(default_factory=dict)
    dtype: str | None = None
    # These two choose entries: each at its latest verified version, and each account's best.
    verified_only: bool = False
    best_of_account: bool = False
    # Whether to find each entry's speed-up on each case too.
    per_case: bool = False


EVERY_CASE = Selection()


def choose(
    cases: Sequence[BoardCase], selection: Selection, by_time: bool
) -> tuple[list[BoardCase], Shares[int]]:
    """The chosen cases and their shares. A waiting case is chosen only if no other fits.

    An optional case must be asked for: by its preset, its dtype or its name.
    """
    ranked = {case.name for case in cases if case.state == CaseState.RANKED}
    pool = list(
        {c.name: c for c in cases if c.state == CaseState.RANKED or c.name not in ranked}.values()
    )
    settled = {case.name for case in pool if case.state != CaseState.WAITING}
    if selection.preset:
        pool = _in_preset(pool, selection.preset)
    if selection.dtype:
        pool = _of_dtype(pool, selection.dtype)
    names = {case.name for case in pool}
    is_narrowed = selection.preset or selection.dtype
    chosen = _prefer(names, settled) if is_narrowed else ranked
    if selection.names is not None:
        chosen = names = names.intersection(selection.names)
        if not is_narrowed:
            chosen = names - (settled - ranked) or names
    if selection.globs:
        titles = {case.name: case.label or case.name for case in pool if case.name in names}
        chosen = _matching(titles, settled, selection.globs)
    picked = [case for case in pool if case.name in chosen]
    if by_time and not selection.weights:
        return picked, Shares.by_calls({case.id: case.calls for case in picked})
    shares = _shares(picked, selection.weights)
    return [case for case in picked if case.id in shares], shares


def find_cases(titles: Mapping[str, str], glob: str) -> set[str]:
    """The ids of the cases that a name or glob means. `titles` has each id's name on the pages.

    An imported case's id is a part of its name and a hash, so a glob is tried on the ids last.
    """
    if glob in titles:
        return {glob}
    if exact := {name for name, title in titles.items() if title == glob}:
        return exact
    # Brackets are far more often a part of a name, as in test_add[256], than a set of letters.
    for pattern in dict.fromkeys([glob.replace("[", "[[]"), glob]):
        if found := {name for name, title in titles.items() if fnmatchcase(title, pattern)}:
            return found
    return {name for name in titles if fnmatchcase(name, glob)}


def no_match(titles: Mapping[str, str], glob: str, field: str) -> InputError:
    message, part = f'no case matches "{excerpt(glob)}"', glob.strip("*")
    places = ((title, title.lower().find(part.lower())) for title in titles.values())
    if written := next((title[at : at + len(part)] for title, at in places if at >= 0), None):
        message += f"; try *{excerpt(written)}*"
    return InputError(Problem(field, message))


def _prefer(names: set[str], ranked: set[str]) -> set[str]:
    return names & ranked or names


def _in_preset(pool: Sequence[BoardCase], preset: str) -> list[BoardCase]:
    if found := [case for case in pool if preset in case.presets]:
        return found
    known = ", ".join(sorted({name for case in pool for name in case.presets})) or "none"
    message = f'no case has the preset "{excerpt(preset)}"; presets: {known}'
    raise InputError(Problem("preset", message))


def _of_dtype(pool: Sequence[BoardCase], dtype: str) -> list[BoardCase]:
    if found := [case for case in pool if case.dtype == dtype]:
        return found
    known = ", ".join(map(excerpt, sorted({case.dtype for case in pool} - {""})[:20])) or "none"
    raise InputError(Problem("dtype", f'no case has the dtype "{excerpt(dtype)}"; dtypes: {known}'))


def _matching(titles: Mapping[str, str], ranked: set[str], globs: Iterable[str]) -> set[str]:
    matched = titles.keys() & globs
    patterns = sorted(set(globs) - matched)
    if len(patterns) > MAX_PATTERNS or any(len(glob) > MAX_PATTERN_LENGTH for glob in patterns):
        message = f"takes up to {MAX_PATTERNS} patterns of {MAX_PATTERN_LENGTH} characters"
        raise InputError(Problem("case", message))
    for glob in patterns:
        if not (found := find_cases(titles, glob)):
            raise no_match(titles, glob, "case")
        matched |= _prefer(found, ranked)
    return matched


def _shares(cases: Sequence[BoardCase], weights: Mapping[str, float]) -> Shares[int]:
    for name, weight in weights.items():
        if not 0 <= weight < math.inf:
            message = f'the weight of "{excerpt(name)}" must be a number of at least 0'
            raise InputError(Problem("weight", message))
    given = {case.id: weight for case in cases if (weight := weights.get(case.name, 1.0))}
    if cases and not given:
        raise InputError(Problem("weight", "at least one case must weigh more than 0"))
    # Scaled first, as the sum of huge weights would overflow.
    largest = max(given.values(), default=1.0)
    total = math.fsum(weight / largest for weight in given.values())
    return Shares({case_id: weight / largest / total for case_id, weight in given.items()})
