"""Is the new side slower than the base, on which cases, and what else differed?"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse

from leaderboard.models import Document, Entry, Submission
from leaderboard.pages.common import source
from leaderboard.pages.common.colours import load_colours
from leaderboard.pages.common.submission_list import listed, submissions_table
from leaderboard.pages.submission.view import find_submission
from leaderboard.rankings.ranking import rank
from leaderboard.rankings.types import Ranking
from leaderboard.series.base_runs import history_before
from leaderboard.web import cells, formats, links, query
from leaderboard.web.responses import page, respond
from leaderboard.web.tables.model import Cell, Column, Table, Tone
from zoo import results
from zoo.compare import wording
from zoo.compare.comparing import compare as compare_sides
from zoo.compare.model import CaseComparison, Comparison, Difference, Evidence, Rule, Verdict
from zoo.errors import InputError, Problem

_OFFERED = 30
# An entry's cases may have been run in many parts, each a document to open.
_DOCUMENTS_A_SIDE = 8
_TONES: dict[str, Tone] = {
    Verdict.FAILED: "bad",
    Verdict.SLOWER: "bad",
    Verdict.MISSING: "bad",
    Verdict.INCONCLUSIVE: "warn",
    Verdict.FASTER: "good",
    Verdict.NEW: "info",
}


@dataclass(frozen=True)
class _Side:
    # The newest submission, which stands for the side on the page.
    row: Submission
    is_entry: bool
    # By submission: the ids of the cases to take from it, or None for all.
    parts: dict[int, set[int] | None]


@page
def compare(request: HttpRequest) -> HttpResponse:
    rankings: dict[int, Ranking] = {}
    base, new = (_read_side(request, name, rankings) for name in ("base", "new"))
    rule = Rule(query.choice(request, "rule", list(Rule)) or Rule.DEFAULT)
    sides = [(name, side) for name, side in (("Base", base), ("New", new)) if side]
    if base and new:
        colours = load_colours({base.row.kernel_id, new.row.kernel_id})
        before, after = _open(base), _open(new)
        context = _result(
            request, new, compare_sides(before, after, rule, history_before(base.row))
        )
        context["is_same_code"] = _is_same_code(base.row, new.row)
        context |= _source(
            request, before[-1].implementation.source, after[-1].implementation.source
        )
    else:
        chosen = base or new
        offered = listed().filter(kernel=chosen.row.kernel_id) if chosen else listed()
        rows = list(offered[:_OFFERED])
        colours = load_colours({row.kernel_id for row in [*rows, *(s.row for _, s in sides)]})
        pickers = [
            _picker(request, name) for name, side in (("base", base), ("new", new)) if not side
        ]
        context = {"offered": submissions_table("Recent submissions", rows, colours, pickers)}
    context["sides"] = [
        (name, side, colours[side.row.kernel_id].get(side.row.entry.implementation))
        for name, side in sides
    ]
    return respond(request, "pages/compare.html", context)


def _read_side(request: HttpRequest, name: str, rankings: dict[int, Ranking]) -> _Side | None:
    """`12` is a submission, and `e12` an entry as its board shows it."""
    if (text := query.text(request, name)) is None:
        return None
    text = text.strip().removeprefix("#")
    if not text.startswith("e"):
        row = find_submission(request, query.whole_number(name, text))
        return _Side(row, False, {row.pk: None})
    entry_id = query.whole_number(name, text[1:])
    entry = (
        Entry.objects.select_related("board__kernel", "board__device").filter(pk=entry_id).first()
    )
    if entry is None:
        raise Http404(f"There is no entry {entry_id}.")
    if entry.board_id not in rankings:
        rankings[entry.board_id] = rank(entry.board, branch=query.text(request, "branch"))
    standing = next((e for e in rankings[entry.board_id].entries if e.entry_id == entry_id), None)
    if standing is None:
        raise InputError(Problem(name, f"entry {entry_id} has no results on this branch"))
    sizes = Counter(cell.submission_id for cell in standing.cells.values())
    parts: dict[int, set[int] | None] = {
        pk: {case_id for case_id, cell in standing.cells.items() if cell.submission_id == pk}
        for pk, _ in sizes.most_common(_DOCUMENTS_A_SIDE)
    }
    row = find_submission(request, standing.submission_id)
    return _Side(row, True, parts or {row.pk: None})


def _open(side: _Side) -> list[results.RunResult]:
    opened = []
    for document in Document.objects.filter(pk__in=side.parts).order_by("pk"):
        content, wanted = document.read(), side.parts[document.pk]
        pairs = zip(document.case_ids, content.cases, strict=True)
        cases = tuple(case for pk, case in pairs if wanted is None or pk in wanted)
        # The kernel may have been renamed since.
        opened.append(replace(content, cases=cases, kernel_id=side.row.kernel.name))
    return opened


def _is_same_code(base: Submission, new: Submission) -> bool:
    def version(row: Submission) -> tuple[int, str, str]:
        return row.entry.board_id, row.source_hash, row.software_key

    return bool(base.source_hash) and base != new and version(base) == version(new)


def _picker(request: HttpRequest, name: str) -> Column[Submission]:
    def choose(row: Submission) -> Cell:
        return Cell(f"As {name}", href=query.changed(request, {name: str(row.pk)}))

    return Column(name, "", choose, css="tight", only="page")


def _result(request: HttpRequest, new: _Side, comparison: Comparison) -> dict[str, Any]:
    differences: list[Column[Difference]] = [
        Column("what", "What", lambda each: each.what, css="name tight"),
        Column("base", "Base", lambda each: each.base, css="prose"),
        Column("new", "New", lambda each: each.new, css="prose"),
    ]
    ratio, swapped = comparison.ratio, {"base": request.GET["new"], "new": request.GET["base"]}
    return {
        "comparison": comparison,
        "counts": [(v, n, _TONES.get(v, "plain")) for v, n in comparison.counts.items()],
        "times": ratio and max(ratio, 1 / ratio),
        "method": wording.method(comparison),
        "swap": query.changed(request, swapped),
        "cases": _cases_table(new.row, comparison.cases),
        "differences": Table(
            "differences",
            "What else differed",
            differences,
            comparison.differences,
            empty="Nothing: the source, the device and the environment are recorded as the same.",
            sortable=False,
        ),
    }


def _source(
    request: HttpRequest, base: Mapping[str, str], new: Mapping[str, str]
) -> dict[str, Any]:
    """On request alone, as highlighting takes longer than all the rest of the page."""
    if not (base and new) or base == new:
        return {}
    if query.choice(request, "show", ["source"]):
        return {"listings": source.differences(base, new)}
    return {"diff": f"{query.changed(request, {'show': 'source'})}#source"}


def _cases_table(new: Submission, cases: Sequence[CaseComparison]) -> Table[CaseComparison]:
    board = new.entry.board
    reach = max([math.log(1.25), *(abs(math.log(case.ratio)) for case in cases if case.ratio)])

    def name(case: CaseComparison) -> Cell:
        # A case that only the base has may belong to another kernel.
        if case.verdict is Verdict.MISSING:
            return Cell(case.id, case.title)
        href = links.case(new.kernel.name, case.id, board.device.name, board.timing)
        return Cell(case.id, case.title, href)

    def verdict(case: CaseComparison) -> Cell:
        return Cell(case.verdict.value, tone=_TONES.get(case.verdict, "plain"))

    def ratio(case: CaseComparison) -> Cell:
        return Cell(case.ratio, css=f"strong {_TONES.get(case.verdict, 'quiet')}")

    def change(case: CaseComparison) -> Cell | None:
        if not case.ratio:
            return None
        end = 0.5 + math.log(case.ratio) / reach / 2
        return Cell(case.ratio, bar=(0.5, end), css=_TONES.get(case.verdict, "quiet"))

    def amount(case: CaseComparison, value: float | None) -> Cell:
        return Cell(value, None if value is None else case.unit.show(value))

    columns: list[Column[CaseComparison]] = [
        Column("case", "Case", name, css="name"),
        Column("verdict", "Verdict", verdict),
        Column("ratio", "Ratio", ratio, wording.ratio_text, hint="New time over base time"),
        Column("change", "", change, css="bars centred minor", only="page"),
        Column("base", "Base", lambda case: amount(case, case.base), formats.number),
        Column("new", "New", lambda case: amount(case, case.new), formats.number),
        Column("quantity", "Quantity", lambda case: case.unit.hint.value, only="export"),
        Column(
            "detectable",
            "Could see",
            lambda case: case.detectable,
            wording.percent,
            hint="The smallest slowdown that would have been called slower",
        ),
        Column("evidence", "Evidence", lambda case: Cell(wording.evidence_text(case), css="quiet")),
        Column("note", "Note", lambda case: case.note, css="prose reason"),
    ]
    shown = cells.hide_empty(columns, cases)
    caption = "Worst first."
    if any(case.evidence is Evidence.PAIRS for case in cases):
        caption += (
            " Where the sides took turns, the ratio is the median over pairs of samples, so it can"
            " differ from New over Base by the noise."
        )
    return Table("cases", "Cases", shown, cases, caption=caption, empty="Neither side has a case.")
