"""One row for each result, with a column for each axis: the table that people pivot and plot."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from django.http import HttpRequest

from leaderboard.models import Document, Kernel
from leaderboard.pages.common.measures import TIME, measure_of
from leaderboard.pages.common.shapes import shape_of
from leaderboard.web import formats
from leaderboard.web.access import may_read_code
from leaderboard.web.tables import Cell, Column, Table
from zoo.metrics import quantity_of
from zoo.results import CaseResult, Scalar, Status
from zoo.units import Hint, short_bytes, short_duration

_STATUSES = {Status.FAILED: "fail", Status.SKIPPED: "skip"}
# The rest would be empty in nearly every row, and rows times axes must stay bounded.
_MAX_AXES = 100


@dataclass(frozen=True, slots=True)
class _Row:
    submission_id: int
    implementation: str
    device: str
    case: Cell
    axes: Mapping[str, Scalar]
    status: str
    # Median, minimum and maximum.
    times_s: tuple[float | None, ...]
    rate: float | None
    reason: str
    peak_bytes: float | None


def wide_table(
    request: HttpRequest, kernel: Kernel, wanted: Mapping[int, Collection[int] | None]
) -> Table[_Row]:
    """`wanted` maps submissions to their cases, or None for all. Filled only for its export."""
    is_asked_for = request.GET.get("table") == "wide"
    rows = list(_rows(kernel, wanted, may_read_code(request))) if is_asked_for else []
    axes = list(dict.fromkeys(name for row in rows for name in row.axes))[:_MAX_AXES]
    measure = measure_of(kernel)
    columns: list[Column[_Row]] = [
        Column("implementation", "Implementation", lambda row: row.implementation),
        Column("device", "Device", lambda row: row.device),
        Column("case", "Case", lambda row: row.case),
        *(Column(name, name, partial(_axis, name), reserved=False) for name in axes),
        Column("status", "Status", lambda row: row.status),
        Column("median_s", "Median", lambda row: row.times_s[0], short_duration),
        Column("min_s", "Min", lambda row: row.times_s[1], short_duration),
        Column("max_s", "Max", lambda row: row.times_s[2], short_duration),
        Column("submission", "Submission", lambda row: row.submission_id, formats.number),
        Column("reason", "Reason", lambda row: row.reason),
        Column("peak_bytes", "Memory", lambda row: row.peak_bytes, short_bytes),
    ]
    if measure is not TIME:
        columns.insert(-3, Column(measure.key, measure.title, lambda row: row.rate, measure.show))
    return Table("wide", "Wide table", columns, rows)


def _axis(name: str, row: _Row) -> Scalar | None:
    return row.axes.get(name)


def _rows(
    kernel: Kernel, wanted: Mapping[int, Collection[int] | None], with_code: bool
) -> Iterator[_Row]:
    shapes = {case.pk: shape_of(case).values for case in kernel.cases.all()}
    for document in Document.objects.filter(pk__in=wanted).order_by("pk").iterator(chunk_size=8):
        submission, chosen = document.read(with_code=with_code), wanted[document.pk]
        for case_id, case in zip(document.case_ids, submission.cases, strict=True):
            if chosen is not None and case_id not in chosen:
                continue
            status = _STATUSES.get(case.status, "success")
            is_timed = status == "success"
            yield _Row(
                document.pk,
                submission.implementation.name,
                submission.device.name,
                Cell(case.id, case.label),
                {**shapes.get(case_id, {}), **case.axes},
                status,
                _times_s(case) if is_timed else (None, None, None),
                rate.value if is_timed and (rate := case.rate) else None,
                "" if case.accept and is_timed else case.error or case.accept_reason,
                case.peak_bytes if is_timed else None,
            )


def _times_s(case: CaseResult) -> tuple[float | None, ...]:
    low, high = _stated_s(case, ("min", "minimum")), _stated_s(case, ("max", "maximum"))
    return (
        case.time_s,
        min(case.samples, default=None) if low is None else low,
        max(case.samples, default=None) if high is None else high,
    )


def _stated_s(case: CaseResult, words: Sequence[str]) -> float | None:
    """The plainest-named duration that has one of the words, so `min_s` before `cpu_min_s`."""
    for metric in sorted(case.metrics, key=lambda metric: len(metric.name)):
        quantity = quantity_of(metric)
        named = re.findall("[a-z]+", metric.name.lower())
        if quantity.hint is Hint.DURATION and any(word in named for word in words):
            return quantity.value
    return None
