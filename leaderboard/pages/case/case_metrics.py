"""Registers, occupancy and whatever else the entries report on one case, side by side."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from leaderboard.models import Case, Document
from leaderboard.pages.case.case_results import EntryResult
from leaderboard.pages.common import metrics
from leaderboard.pages.common.scope import Scope
from leaderboard.web import formats, query
from leaderboard.web.tables.model import Cell, Column, Table
from zoo.metrics import Metric

_ENTRIES_SHOWN, _ENTRIES_ON_REQUEST = 8, 60
# Each entry's figures come from its whole document.
_CASES_READ = 4_000


def side_by_side(
    scope: Scope, case: Case, outcomes: Sequence[EntryResult], case_count: int
) -> dict[str, Any]:
    """For the case's template. `case_count` is how many cases a document is likely to hold."""
    most = min(_ENTRIES_SHOWN, _CASES_READ // max(case_count, 1))
    if (
        query.choice(scope.request, "metrics", ["all"])
        or query.text(scope.request, "table") == "metrics"
    ):
        most = _ENTRIES_ON_REQUEST
    shown = outcomes[:most]
    documents = Document.objects.defer("warnings").in_bulk([o.latest.submission_id for o in shown])
    found = [metrics.of_cause(documents[o.latest.submission_id].read_case(case.pk)) for o in shown]
    examples = {name: metric for own in found for name, metric in own.items()}
    titles = metrics.titles(examples.values())

    def name(metric: Metric) -> Cell:
        hint = metric.description or metric.name
        return Cell(metrics.export_key(metric), titles[metric.name], hint=hint)

    columns: list[Column[Metric]] = [
        Column("metric", "Metric", name, css="name"),
        *(
            Column(
                outcome.name.label,
                outcome.name.label,
                partial(_cell, own),
                formats.number,
                colour=scope.colour(outcome.name.implementation),
                reserved=False,
            )
            for outcome, own in zip(shown, found, strict=True)
        ),
    ]
    rows, caption = list(examples.values()), "From each entry's latest run."
    table = Table(
        "metrics", "Metrics", columns, rows, caption=caption, css="pinned", sortable=False
    )
    is_cut = len(shown) < min(len(outcomes), _ENTRIES_ON_REQUEST)
    return {"metrics": table, "has_more_metrics": is_cut and bool(rows or not shown)}


def _cell(own: Mapping[str, Metric], example: Metric) -> Cell:
    return metrics.cell(own.get(example.name))
