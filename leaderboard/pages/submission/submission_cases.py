"""A submission's cases, each with its status, reason and every metric."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from leaderboard.models import Submission
from leaderboard.pages.common import metrics
from leaderboard.web import cells, formats, links
from leaderboard.web.tables.model import Cell, Column, Table
from zoo.metrics import TIME, Metric
from zoo.results import CaseResult, Status
from zoo.units import short_duration

# Rarer metrics share one last column, so that rows times columns stays bounded.
_METRIC_COLUMNS = 40
_SHORT_REASON = 200


@dataclass(frozen=True)
class CaseRow:
    case: CaseResult
    held: bool
    # Why the server does not count it.
    objection: str

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return {metric.name: metric for metric in reversed(self.case.metrics)}

    @property
    def reason(self) -> str:
        own = "" if self.case.accept else self.case.accept_reason
        return self.case.error or own or self.objection

    @property
    def has_log(self) -> bool:
        """Whether the reason is too long for a cell."""
        return len(self.reason) > _SHORT_REASON or "\n" in self.reason.strip()

    @property
    def is_problem(self) -> bool:
        return bool(self.reason) and self.case.status is not Status.SKIPPED


def case_rows(
    submission: Submission, case_ids: Sequence[int], cases: Sequence[CaseResult]
) -> list[CaseRow]:
    """Failures first, then the other problems, then the document's order."""
    doubts = submission.results.filter(counts=False).values_list("case_id", "held", "reason")
    objections = {case_id: (held, reason) for case_id, held, reason in doubts}
    rows = [
        CaseRow(case, *objections.get(case_id, (False, "")))
        for case_id, case in zip(case_ids, cases, strict=True)
    ]
    return sorted(rows, key=lambda r: (r.case.status is not Status.FAILED, not r.is_problem))


def cases_table(submission: Submission, rows: Sequence[CaseRow]) -> Table[CaseRow]:
    board = submission.entry.board

    def name(row: CaseRow) -> Cell:
        case = row.case
        href = links.case(
            submission.kernel.name,
            case.id,
            board.device.name,
            board.timing,
            fingerprint=case.fingerprint,
            branch=submission.branch if submission.branch_key else None,
        )
        return Cell(case.id, case.label, href)

    def reason(row: CaseRow) -> Cell:
        text = row.reason
        return Cell(text, f"{text.strip()[:_SHORT_REASON]}…" if row.has_log else text)

    uses = Counter(metric.name for row in rows for metric in row.case.metrics)
    common = {name for name, _ in uses.most_common(_METRIC_COLUMNS)}
    examples = {m.name: m for row in rows for m in row.case.metrics if m.name in common}
    titles = metrics.titles(examples.values())
    columns: list[Column[CaseRow]] = [
        Column("case", "Case", name, css="name"),
        Column("status", "Status", lambda row: cells.status_cell(row.case.status, row.held)),
        Column("reason", "Reason", reason, css="prose reason"),
        Column(TIME, "Time", lambda row: Cell(row.case.time_s, css="strong"), short_duration),
        *(_metric_column(m, titles[m.name]) for m in examples.values() if m.name != TIME),
        Column("max_abs_err", "Abs. error", lambda row: row.case.max_abs_err, formats.error),
        Column("max_rel_err", "Rel. error", lambda row: row.case.max_rel_err, formats.error),
        Column("other_metrics", "Other metrics", partial(_others, examples), css="prose"),
    ]
    return Table("cases", "Cases", cells.hide_empty(columns, rows), rows, css="pinned")


def _metric_column(example: Metric, title: str) -> Column[CaseRow]:
    return Column(
        metrics.export_key(example),
        title,
        lambda row: metrics.cell(row.metrics.get(example.name)),
        formats.number,
        hint=example.description or example.name,
        reserved=False,
    )


def _others(shown: Mapping[str, Metric], row: CaseRow) -> str:
    rest = [m for m in row.case.metrics if m.name not in shown or row.metrics[m.name] is not m]
    return ", ".join(f"{metric.name} {metrics.cell(metric).text}" for metric in rest)
