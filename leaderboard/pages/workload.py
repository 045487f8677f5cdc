"""Which implementation is the fastest on my cases, and what does choosing per case gain?"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from leaderboard.pages.cases import case_list
from leaderboard.pages.common import choosing
from leaderboard.pages.common.ranks import best_on, ranks_table, unranked_table
from leaderboard.pages.common.scope import Option, Scope, read_scope
from leaderboard.pages.common.shapes import (
    Shape,
    Values,
    as_number,
    by_name,
    describe,
    load_shapes,
    values_of,
)
from leaderboard.rankings.loading import load_cases
from leaderboard.rankings.types import BoardCase, RankedEntry, Ranking
from leaderboard.web import cells, formats, query
from leaderboard.web.responses import page, respond
from leaderboard.web.tables import Cell, Column, Table
from zoo.errors import InputError

_NAMES_SUGGESTED, _VALUES_OFFERED = 12, 48


@dataclass(frozen=True)
class _Pick:
    case: BoardCase
    share: float
    entry: RankedEntry | None
    value: float | None
    # The value of the best single entry.
    single: float | None


@page
def workload(request: HttpRequest) -> HttpResponse:
    scope = read_scope(request)
    if scope.board is None:
        return case_list(scope)
    shapes = load_shapes(scope.kernel)
    context = {"scope": scope, **_form(scope, shapes)}
    try:
        ranking = choosing.rank_chosen(scope, scope.board)
    except InputError as error:
        # The form stays, so that a slip can be mended where it was made.
        context["problems"] = error.problems
        return render(request, "pages/workload.html", context, status=400)
    leading = ranking.ranked[0].values if ranking.ranked else None
    parts = ranking.shares.parts(leading) if leading else ranking.shares.values()
    picks = [_pick(scope, ranking, *each) for each in zip(ranking.cases, parts, strict=True)]
    context |= {
        "ranking": ranking,
        **_gain(scope, ranking, picks),
        "picks": _picks_table(scope, picks, shapes),
        "ranks": ranks_table(scope, ranking),
        "unranked": unranked_table(scope, ranking),
        "board_link": scope.link("board", **scope.filters),
    }
    return respond(request, "pages/workload.html", context)


def _form(scope: Scope, shapes: Mapping[int, Shape]) -> dict[str, Any]:
    cases = load_cases([scope.kernel.pk])[scope.kernel.pk]
    values = values_of(shapes.values())
    return {
        "given": {name: ", ".join(texts) for name, texts in scope.filters.items()},
        "presets": sorted({name for case in cases for name in case.presets}),
        "dtypes": choosing.dtypes_of(cases),
        "has_shapes": bool(values),
        "shape_switches": _value_switches(scope.request, values),
        "shape_example": _example_condition(shapes),
        "example": cases[0].title[:5] if cases else "",
    }


def _value_switches(request: HttpRequest, values: Values) -> list[tuple[str, list[Option]]]:
    """For each name that tells cases apart, a link to each value. It keeps other conditions."""
    given: dict[str, list[str]] = {}
    with suppress(InputError):  # The ranking reports it.
        given = by_name(query.texts(request, "shape"), values)

    def switch(name: str) -> list[Option]:
        offered = {f"{name}={v}": str(v) for v in values.get(name, ())[:_VALUES_OFFERED]}
        own, cleared = given.get(name, []), {"picks_page": None}
        if name == "dtype":  # The form's Type is the same choice.
            own = [*own, *(f"dtype={text}" for text in query.texts(request, "dtype") if text)]
            cleared["dtype"] = None
        others = [text for each, texts in given.items() if each != name for text in texts]

        def link(*more: str) -> str:
            return query.changed(request, {**cleared, "shape": [*others, *more]})

        options = [Option(text, link(each), each in own) for each, text in offered.items()]
        typed = [Option(text, link(*own), True) for text in own if text not in offered]
        return [Option("any", link(), not own), *typed, *options]

    varied = [name for name in values if values[name][1:]][:_NAMES_SUGGESTED]
    return [(name or "shape", switch(name)) for name in dict.fromkeys([*varied, *given])]


def _example_condition(shapes: Mapping[int, Shape]) -> str:
    """One that the first case meets: its largest size."""
    values = next(iter(shapes.values())).values if shapes else {}
    sizes = [(size, name) for name, value in values.items() if (size := as_number(value))]
    return f"{max(sizes)[1]} >= {formats.number(max(sizes)[0])}" if sizes else ""


def _pick(scope: Scope, ranking: Ranking, case: BoardCase, share: float) -> _Pick:
    value, entry = best_on(scope, ranking, case)
    single = ranking.ranked[0].cells[case.id].value if ranking.ranked else None
    return _Pick(case, share, entry, value, single)


def _entry_count(picks: Sequence[_Pick]) -> int:
    return len({pick.entry.entry_id for pick in picks if pick.entry})


def _gain(scope: Scope, ranking: Ranking, picks: Sequence[_Pick]) -> dict[str, Any]:
    values = [pick.value for pick in picks if pick.value]
    if not values or len(values) < len(picks):
        return {}
    measure, leader = scope.measure, next(iter(ranking.ranked), None)
    score = ranking.shares.score(values)
    return {
        "leader": leader and scope.entry_cell(leader),
        "single_score": leader and measure.show(leader.score or 0),
        "picked_score": measure.show(score),
        "picked_count": _entry_count(picks),
        "gain": leader and measure.gap(leader.score, score),
    }


def _picks_table(scope: Scope, picks: Sequence[_Pick], shapes: Mapping[int, Shape]) -> Table[_Pick]:
    measure = scope.measure

    def gain(pick: _Pick) -> Cell:
        ratio = measure.gap(pick.single, pick.value)
        return Cell(ratio, css="good strong" if ratio and ratio > 1.005 else "quiet")

    def shape(pick: _Pick) -> Cell:
        known = shapes.get(pick.case.id)
        return Cell(describe(known) if known else None, css="quiet")

    columns: list[Column[_Pick]] = [
        Column("case", "Case", lambda p: scope.case_cell(p.case), css="name"),
        Column("shapes", "Shapes", shape, css="name minor"),
        Column(
            "implementation",
            "Best",
            lambda p: scope.entry_cell(p.entry) if p.entry else None,
            css="name short",
        ),
        Column("account", "Account", lambda p: p.entry.account if p.entry else None, only="export"),
        Column(measure.key, measure.title, lambda p: p.value, measure.show),
        Column(f"single_{measure.key}", "Best single", lambda p: p.single, measure.show),
        Column("gain", "Gain", gain, formats.factor, hint="Over the best single implementation"),
        Column("calls", "Calls", lambda p: p.case.calls, formats.count),
        Column("weight", "Weight", lambda p: Cell(p.share, css="quiet"), formats.percent),
    ]
    if _entry_count(picks) == 1 and all(pick.single for pick in picks):
        repeated = (f"single_{measure.key}", "gain")
        columns = [replace(c, only="export") if c.key in repeated else c for c in columns]
    return Table("picks", "Best for each case", cells.hide_empty(columns, picks), picks)
