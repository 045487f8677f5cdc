"""Which workloads does a kernel have?"""

from django.http import HttpRequest, HttpResponse

from leaderboard.ingest.kernel_folders import has_reference
from leaderboard.models import Case, CaseState
from leaderboard.pages.common import commands
from leaderboard.pages.common.scope import Scope, read_scope
from leaderboard.pages.common.shapes import describe, shape_of
from leaderboard.web import cells, formats
from leaderboard.web.responses import page, respond
from leaderboard.web.tables import Cell, Column, Mark, Table
from zoo.units import Hint, short_value

_ORDER = (
    CaseState.WAITING,
    CaseState.RANKED,
    CaseState.OPTIONAL,
    CaseState.UNMEASURED,
    CaseState.RETIRED,
)


@page
def cases(request: HttpRequest) -> HttpResponse:
    return case_list(read_scope(request))


def case_list(scope: Scope) -> HttpResponse:
    """Also what stands in for the pages of a kernel that has no results."""
    table = cases_table(scope)
    context = {
        "scope": scope,
        "ranked_count": sum(case.state == CaseState.RANKED for case in table.items),
        "waiting_count": sum(case.state == CaseState.WAITING for case in table.items),
        "command": commands.run(scope.kernel.name),
        "has_reference": has_reference(scope.kernel),
        "cases": table,
    }
    return respond(scope.request, "pages/cases.html", context)


def cases_table(scope: Scope) -> Table[Case]:
    rows = sorted(
        scope.kernel.cases.public(), key=lambda c: (_ORDER.index(c.state), c.position, c.pk)
    )

    def name(case: Case) -> Cell:
        # An edited case shares its name with the one that it replaces.
        fingerprint = None if case.state == CaseState.RANKED else case.fingerprint
        href = scope.link("case", case=case.name, fingerprint=fingerprint)
        return Cell(case.name, case.label or None, href, marks=state_marks(case))

    def size(amount: float) -> str:
        return short_value(amount, Hint.BYTES)

    columns: list[Column[Case]] = [
        Column("case", "Case", name, css="name"),
        Column("state", "State", lambda case: case.state, only="export"),
        Column("shapes", "Shapes", lambda case: describe(shape_of(case)), css="name"),
        Column("presets", "Presets", lambda case: ", ".join(case.presets)),
        Column("calls", "Calls", lambda case: case.calls, formats.count),
        Column("share", "Of the model", lambda case: case.share, formats.percent),
        Column("bytes_per_call", "Traffic", lambda case: case.bytes_per_call, size),
        Column("flops_per_call", "Operations", lambda case: case.flops_per_call, formats.items),
        Column("notes", "Notes", lambda case: case.notes, only="export"),
    ]
    return Table("cases", "Cases", cells.hide_empty(columns, rows), rows)


def state_marks(case: Case) -> list[Mark]:
    marks = [Mark("headline", "info")] if case.primary else []
    if case.state == CaseState.OPTIONAL:
        marks.append(Mark("optional", hint="Ranks only where its preset, dtype or name is chosen"))
    elif case.state != CaseState.RANKED:
        marks.append(cells.WAITING if case.state == CaseState.WAITING else Mark(case.state))
    return marks
