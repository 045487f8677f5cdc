"""Ranking a board over the cases that its address chooses."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from django.http import HttpRequest

from leaderboard.models import Board
from leaderboard.pages.common import shapes
from leaderboard.pages.common.scope import Scope
from leaderboard.rankings.loading import load_cases
from leaderboard.rankings.ranking import rank
from leaderboard.rankings.selection import (
    MAX_PATTERN_LENGTH,
    MAX_PATTERNS,
    Selection,
    find_cases,
    no_match,
)
from leaderboard.rankings.types import BoardCase, Ranking
from leaderboard.web import query
from zoo.errors import InputError, Problem, excerpt

_DTYPES_OFFERED = 12


def rank_chosen(scope: Scope, board: Board) -> Ranking:
    request = scope.request
    globs, rules = query.texts(request, "case"), query.texts(request, "weight")
    cases = load_cases([board.kernel_id])[board.kernel_id] if globs or rules else []
    titles = {case.name: case.title for case in cases}
    selection = Selection(
        preset=query.text(request, "preset"),
        dtype=query.text(request, "dtype"),
        globs=_parts(globs, titles, lambda glob: glob),
        weights=_weights(titles, _parts(rules, titles, lambda rule: _split_rule(rule)[0])),
    )
    if conditions := [text for text in query.texts(request, "shape") if text.strip(", ")]:
        names = shapes.matching(shapes.load_shapes(scope.kernel).values(), conditions)
        selection = replace(selection, names=names)
    ranking = rank(board, with_chosen_entries(request, selection), scope.branch)
    if (entry_id := query.integer(request, "cases_of")) is not None:
        # Naming the entry keeps the address short, however many cases it has.
        entry = next((entry for entry in ranking.entries if entry.entry_id == entry_id), None)
        if not (entry and entry.good_cases):
            raise InputError(Problem("cases_of", f"entry {entry_id} has no case on this board"))
        selection = Selection(names=entry.good_cases, weights=selection.weights)
        ranking = rank(board, with_chosen_entries(request, selection), scope.branch)
    if not ranking.cases and scope.filters:
        raise InputError("No case meets all of these filters.")
    return ranking


def with_chosen_entries(request: HttpRequest, selection: Selection) -> Selection:
    return replace(
        selection,
        verified_only=bool(query.choice(request, "trust", ["verified"])),
        best_of_account=bool(query.choice(request, "best_of", ["account"])),
    )


def dtypes_of(cases: Iterable[BoardCase]) -> list[str]:
    """To choose from; none unless there are several."""
    found = sorted({case.dtype for case in cases} - {""})
    return found[:_DTYPES_OFFERED] if found[1:] else []


def _parts(
    texts: Sequence[str], titles: Mapping[str, str], glob_of: Callable[[str], str]
) -> list[str]:
    """Commas or spaces separate several in one field, unless they are a part of a case's name."""

    def is_known(part: str) -> bool:
        return len(part) <= MAX_PATTERN_LENGTH and bool(find_cases(titles, glob_of(part)))

    def split(text: str) -> list[str]:
        if is_known(text):
            return [text]
        if "," in text:
            return [
                part for piece in text.split(",") if piece.strip() for part in split(piece.strip())
            ]
        return text.split() if all(map(is_known, text.split())) else [text]

    words = [word for text in texts for word in re.findall(r"[^,\s]+", text)]
    # Each try reads every case.
    if sum(glob_of(word) not in titles for word in words) > MAX_PATTERNS:
        return words
    return [part for text in texts for part in split(text.strip())]


def _weights(titles: Mapping[str, str], rules: Sequence[str]) -> dict[str, float]:
    """From rules such as `yolo*:5`. The last that matches a case holds."""
    parsed = [_read_rule(rule) for rule in rules]
    if sum(glob not in titles for glob, _ in parsed) > MAX_PATTERNS:
        raise InputError(Problem("weight", f"takes up to {MAX_PATTERNS} patterns"))
    weights: dict[str, float] = {}
    for glob, weight in parsed:
        if not (matched := find_cases(titles, glob)):
            raise no_match(titles, glob, "weight")
        weights |= dict.fromkeys(matched, weight)
    return weights


def _split_rule(rule: str) -> tuple[str, str]:
    at = max(rule.rfind(":"), rule.rfind("="), 0)
    return rule[:at].strip(), rule[at + 1 :]


def _read_rule(rule: str) -> tuple[str, float]:
    glob, number = _split_rule(rule)
    weight = shapes.as_number(number)
    if weight is None or not 0 < len(glob) <= MAX_PATTERN_LENGTH:
        raise InputError(Problem("weight", f'"{excerpt(rule)}" is not of the form NAME:NUMBER'))
    return glob, weight
