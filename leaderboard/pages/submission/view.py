"""What exactly did this run measure, and where?"""

from django.http import HttpRequest, HttpResponse

from leaderboard import moderation
from leaderboard.ingest.kernel_folders import has_reference
from leaderboard.models import Document, Submission
from leaderboard.pages.common import commands, metrics
from leaderboard.pages.common.colours import load_colours
from leaderboard.pages.common.submission_list import outcome_marks, with_names
from leaderboard.pages.common.wide_table import wide_table
from leaderboard.pages.submission.submission_cases import case_rows, cases_table
from leaderboard.web import cells, formats
from leaderboard.web.code_access import may_read_code
from leaderboard.web.responses import page, respond
from leaderboard.web.tables.model import Cell, Table
from zoo import results
from zoo.ceilings import Ceilings
from zoo.metrics import Metric
from zoo.submitted_code import MAX_FILES
from zoo.units import short_flop_rate

_LOGS_SHOWN = 10
_LOG_LENGTH = 20_000


@page
def submission(request: HttpRequest, submission_id: int) -> HttpResponse:
    row = find_submission(request, submission_id)
    document = Document.objects.get(pk=row.pk)
    with_code = may_read_code(request)
    content = document.read(with_code=with_code)
    rows = case_rows(row, document.case_ids, content.cases)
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
        "cases": cases_table(row, rows),
        "logs": [(case, text[:_LOG_LENGTH]) for text, case in reversed(logs.items())][:_LOGS_SHOWN],
        "environment": Table(
            "environment",
            "Environment",
            cells.pair_columns(),
            list(content.environment.items()),
            empty="The document names no environment.",
            sortable=False,
        ),
        "device": Table("device", "Device", cells.pair_columns(), _device(content), sortable=False),
        "wide": wide_table(request, row.kernel, {row.pk: None}),
    }
    return respond(request, "pages/submission.html", context)


def find_submission(request: HttpRequest, submission_id: int) -> Submission:
    return with_names().find(submission_id, request.user)


def _previous(row: Submission) -> int | None:
    """On a branch, the comparison that matters is with the default branch, not the last push."""
    if row.branch_key:
        return None
    line = Submission.objects.filter(entry=row.entry_id, branch_key="", withdrawn_at=None)
    line = line.filter(problem_key=row.problem_key)
    return line.before(row).in_order().values_list("pk", flat=True).last()


def _device(content: results.RunResult) -> list[tuple[str, Cell | results.Scalar]]:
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
