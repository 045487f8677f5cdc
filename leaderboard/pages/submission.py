"""What exactly did this run measure, and where?"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from django.http import HttpRequest, HttpResponse

from leaderboard import moderation
from leaderboard.ingest.kernel_folders import has_reference
from leaderboard.models import Document, Submission
from leaderboard.pages.common import commands, metrics
from leaderboard.pages.common.colours import load_colours
from leaderboard.pages.common.submission_list import outcome_marks
from leaderboard.pages.common.wide_table import wide_table
from leaderboard.web import cells, formats, links
from leaderboard.web.access import may_read_code
from leaderboard.web.responses import page, respond
from leaderboard.web.tables import Cell, Column, Table
from zoo import results
from zoo.ceilings import Ceilings
from zoo.metrics import TIME, Metric
from zoo.results import CaseResult, Status
from zoo.submitted_code import MAX_FILES
from zoo.units import short_duration, short_flop_rate

_LOGS_SHOWN = 10
_LOG_LENGTH = 20_000

# Rarer metrics share one last column, so that rows times columns stays bounded.
_METRIC_COLUMNS = 40
_SHORT_REASON = 200

_Fact = tuple[str, Cell | results.Scalar]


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


@page
def submission(request: HttpRequest, submission_id: int) -> HttpResponse:
    row = Submission.objects.with_names().find(submission_id, request.user)
    document = Document.objects.get(pk=row.pk)
    with_code = may_read_code(request)
    content = document.read(with_code=with_code)
    rows = _case_rows(row, document.case_ids, content.cases)
    # A compiler's log is the same for every case, and is shown once.
    logs = {each.reason: each.case for each in reversed(rows) if each.has_log}
    context = {
        "submission": row,
        "content": content,
        "files": list(content.implementation.source)[:MAX_FILES],
        "hides_logs": not with_code and row.failed_count,
        "colour": load_colours([row.kernel_id])[row.kernel_id].get(row.entry.implementation),
        "marks": outcome_marks(row),
        "branch": row.branch if row.branch_key else None,
        "version": None if row.withdrawn_at else row.pk,
        "warnings": document.warnings,
        "recheck": commands.run_rest(row.kernel.name, row.entry.board.device.kind),
        "previous": _previous(row),
        "is_first": row.pk == row.kernel.settled_by_id and not has_reference(row.kernel),
        "file_run_count": moderation.runs_of_file(row).count,
        "may_adopt": not row.withdrawn_at and moderation.may_promote(request.user, row.kernel),
        "cases": _cases_table(row, rows),
        "logs": [(case, text[:_LOG_LENGTH]) for text, case in reversed(logs.items())][:_LOGS_SHOWN],
        "environment": _facts_table("environment", list(content.environment.items())),
        "device": _facts_table("device", _device(content)),
        "wide": wide_table(request, row.kernel, {row.pk: None}),
    }
    return respond(request, "pages/submission.html", context)


def _previous(row: Submission) -> int | None:
    """On a branch, the comparison that matters is with the default branch, not the last push."""
    if row.branch_key:
        return None
    line = Submission.objects.filter(entry=row.entry_id, branch_key="", withdrawn_at=None)
    line = line.filter(problem_key=row.problem_key)
    return line.before(row).in_order().values_list("pk", flat=True).last()


def _facts_table(name: str, facts: Sequence[_Fact]) -> Table[_Fact]:
    columns: list[Column[_Fact]] = [
        Column("name", "Name", lambda fact: fact[0], css="name tight"),
        Column("value", "Value", lambda fact: fact[1], css="prose"),
    ]
    empty = f"The document names no {name}."
    return Table(name, name.capitalize(), columns, facts, empty=empty, sortable=False)


def _device(content: results.RunResult) -> list[_Fact]:
    device = content.device
    facts: dict[str, Cell | results.Scalar] = {"name": device.name, "arch": content.arch}
    if peak := device.peak_bytes_per_s:
        facts["peak bandwidth"] = Cell(peak, formats.byte_rate(peak))
    if peak := device.peak_flops_per_s:
        facts["peak FLOP rate"] = Cell(peak, short_flop_rate(peak))
    measured = {}
    if ceilings := Ceilings.from_properties(device.properties):
        measured = {n: metrics.cell(Metric(n, float(v))) for n, v in ceilings.properties().items()}
    return [*facts.items(), *{**device.properties, **measured}.items()]


# A submission's cases, each with its status, reason and every metric.


def _case_rows(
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


def _cases_table(submission: Submission, rows: Sequence[CaseRow]) -> Table[CaseRow]:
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
