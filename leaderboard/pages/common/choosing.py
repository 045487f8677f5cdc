"""Ranking a board over the cases that its address chooses."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from django.http import HttpRequest

from leaderboard.models import Board
from leaderboard.pages.common import shapes
from leaderboard.pages.common.scope import Scope
from leaderboard.rankings.loading import load_cases
from leaderboard.rankings.ranking import rank
from leaderboard.rankings.selection import MAX_PATTERN_LENGTH, MAX_PATTERNS, Selection
from leaderboard.rankings.types import BoardCase, Ranking
from leaderboard.web import query
from zoo.errors import InputError, Problem, excerpt

_DTYPES_OFFERED = 12


def rank_chosen(scope: Scope, board: Board) -> Ranking:
    request = scope.request
    selection = Selection(
        preset=query.text(request, "preset"),
        dtype=query.text(request, "dtype"),
        globs=_words(request, "case"),
        weights=_weights(board, _words(request, "weight")),
    )
    conditions = [
        part.strip() for text in query.texts(request, "shape") for part in text.split(",")
    ]
    if conditions := list(filter(None, conditions)):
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


def _words(request: HttpRequest, name: str) -> list[str]:
    """A case's name holds no comma or space, so either may separate several in one field."""
    return [word for text in query.texts(request, name) for word in re.findall(r"[^,\s]+", text)]


def _weights(board: Board, rules: Sequence[str]) -> dict[str, float]:
    """From rules such as `yolo*:5`. The last that matches a case holds."""
    if not rules:
        return {}
    names = {case.name for case in load_cases([board.kernel_id])[board.kernel_id]}
    parsed = [_read_rule(rule) for rule in rules]
    if sum(glob not in names for glob, _ in parsed) > MAX_PATTERNS:
        raise InputError(Problem("weight", f"takes up to {MAX_PATTERNS} patterns"))
    weights: dict[str, float] = {}
    for glob, weight in parsed:
        matched = [glob] if glob in names else [name for name in names if fnmatchcase(name, glob)]
        if not matched:
            raise InputError(Problem("weight", f'no case matches "{excerpt(glob)}"'))
        weights |= dict.fromkeys(matched, weight)
    return weights


def _read_rule(rule: str) -> tuple[str, float]:
    glob, _, number = rule.replace("=", ":").rpartition(":")
    weight = shapes.as_number(number)
    if weight is None or not 0 < len(glob) <= MAX_PATTERN_LENGTH:
        raise InputError(Problem("weight", f'"{excerpt(rule)}" is not of the form NAME:NUMBER'))
    return glob, weight
