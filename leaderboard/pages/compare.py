"""Is the new side slower than the base, on which cases, and what else differed?"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple

from django.db.models import BooleanField, ExpressionWrapper, Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from leaderboard.models import Document, Entry, Submission
from leaderboard.pages.common import metrics, source
from leaderboard.pages.common.colours import load_colours
from leaderboard.pages.common.submission_list import listed, submissions_table
from leaderboard.rankings.arithmetic import ratio as quotient
from leaderboard.rankings.ranking import rank
from leaderboard.rankings.types import Ranking
from leaderboard.series.base_runs import history_before
from leaderboard.web import cells, formats, links, query
from leaderboard.web.access import may_read_code
from leaderboard.web.responses import page, respond
from leaderboard.web.tables import Cell, Column, Table, Tone
from zoo.compare import wording
from zoo.compare.comparing import compare as compare_sides
from zoo.compare.model import CaseComparison, Comparison, Difference, Evidence, Rule, Verdict
from zoo.errors import InputError, Problem
from zoo.metrics import Metric, Quantity, quantity_of
from zoo.results import CaseResult, RunResult
from zoo.units import Hint, short_bytes

_OFFERED = 30
_SEARCHED = (
    *("kernel__name", "entry__implementation", "entry__board__device__name", "account__username"),
    *("branch", "commit_subject", "commit_author"),
)
# An entry's cases may have been run in many parts, each a document to open.
_DOCUMENTS_A_SIDE = 8

_TONES: dict[str, Tone] = {
    Verdict.FAILED: "bad",
    Verdict.SLOWER: "bad",
    Verdict.MORE_MEMORY: "bad",
    Verdict.MISSING: "bad",
    Verdict.INCONCLUSIVE: "warn",
    Verdict.FASTER: "good",
    Verdict.NEW: "info",
}

# These differ a little between any two runs, so a difference in them says least.
_MEASURED = (Hint.DURATION, Hint.ITEM_RATE, Hint.BYTE_RATE, Hint.SAMPLE_SIZE)


@dataclass(frozen=True)
class _Side:
    # The newest submission, which stands for the side on the page.
    row: Submission
    is_entry: bool
    # By submission: the ids of the cases to take from it, or None for all.
    parts: dict[int, set[int] | None]


class _MetricPair(NamedTuple):
    case: CaseResult
    example: Metric
    base: Metric | None
    new: Metric | None

    @property
    def values(self) -> list[float | None]:
        return [quantity_of(each).value if each else None for each in (self.base, self.new)]


@page
def compare(request: HttpRequest) -> HttpResponse:
    if "run" in request.GET:
        return _ticked(request)
    rankings: dict[int, Ranking] = {}
    found: dict[str, _Side | None] = {"base": None, "new": None}
    problems, status = [], 200
    for name in found:
        # The form stays, so that a slip can be mended where it was made.
        try:
            found[name] = _read_side(request, name, rankings)
        except (InputError, Http404) as error:
            if "export" in request.GET:
                raise
            problems.append(f"{str(error).rstrip('.')}.")
            status = 404 if isinstance(error, Http404) else 400
    base, new = found.values()
    sides = [(name.capitalize(), side) for name, side in found.items() if side]
    context = _compared(request, base, new) if base and new else {}
    colours = load_colours({side.row.kernel_id for _, side in sides})
    if not context:
        rows = _offered(request, sides[-1][1].row if sides else None)
        lacking = [name for name, side in found.items() if not side] or ["base"]
        title = "Runs to compare with" if sides else "Recent submissions"
        table = submissions_table(title, rows, [_picker(request, name) for name in lacking])
        caption = "Those of the same entry first." * bool(sides)
        context = {"offered": replace(table, caption=caption), "lacking": lacking[0]}
    context["problems"] = problems
    context["sides"] = [
        (name, side, colours[side.row.kernel_id].get(side.row.entry.implementation))
        for name, side in sides
    ]
    response = respond(request, "pages/compare.html", context)
    response.status_code = status
    return response


def _ticked(request: HttpRequest) -> HttpResponse:
    """From a list's tick boxes. The earlier run is the base."""
    ids = {query.whole_number("run", text) for text in query.texts(request, "run")}
    if len(ids) > 2:
        raise InputError(f"{len(ids)} runs are ticked. Go back, and leave two.")
    runs = sorted(
        (Submission.objects.find(pk, request.user) for pk in ids), key=attrgetter("order")
    )
    base, new = [None, None, *(run.pk for run in runs)][-2:]
    return redirect(links.page("compare", base=base, new=new))


def _compared(request: HttpRequest, base: _Side, new: _Side) -> dict[str, Any]:
    """Nothing for two kernels that have no case in common."""
    rule = Rule(query.choice(request, "rule", list(Rule)) or Rule.DEFAULT)
    before, after = (_open(side, may_read_code(request)) for side in (base, new))
    comparison = compare_sides(before, after, rule, history_before(base.row))
    is_one_kernel = base.row.kernel_id == new.row.kernel_id
    if not is_one_kernel and {*comparison.counts} <= {Verdict.MISSING, Verdict.NEW}:
        return {}
    old_files, files = before[-1].implementation.source, after[-1].implementation.source
    is_same_code = _is_same_code(base.row, new.row) and old_files == files
    return {
        **_result(request, new, comparison),
        **_source(request, old_files, files),
        "is_a_change": _is_same_entry(base.row, new.row) and not (new.is_entry or is_same_code),
        "is_same_code": is_same_code,
        "metrics": _metrics_table(before, after, comparison.cases),
    }


def _offered(request: HttpRequest, chosen: Submission | None) -> list[Submission]:
    runs = listed().filter(*map(_mentioning, (query.text(request, "q") or "").split()[:10]))
    if chosen is None:
        return list(runs[:_OFFERED])
    others = runs.filter(kernel=chosen.kernel_id).exclude(pk=chosen.pk)
    own = list(others.filter(entry=chosen.entry_id)[: _OFFERED * 2 // 3])
    rest = others.exclude(entry=chosen.entry_id)
    on_its_board = ExpressionWrapper(Q(entry__board=chosen.entry.board_id), BooleanField())
    return [*own, *rest.order_by(on_its_board.desc(), "-pk")[: _OFFERED - len(own)]]


def _mentioning(word: str) -> Q:
    found = Q(commit_id__istartswith=word)
    for field in _SEARCHED:
        found |= Q(**{f"{field}__icontains": word})
    return found | Q(pk=int(word.lstrip("#"))) if re.fullmatch(r"#?[0-9]{1,18}", word) else found


def _read_side(request: HttpRequest, name: str, rankings: dict[int, Ranking]) -> _Side | None:
    """`12` is a submission, and `e12` an entry as its board shows it."""
    if (text := query.text(request, name)) is None:
        return None
    text = text.strip().removeprefix("#")
    if not text.startswith("e"):
        row = Submission.objects.with_names().find(query.whole_number(name, text), request.user)
        return _Side(row, False, {row.pk: None})
    entry_id = query.whole_number(name, text[1:])
    entry = (
        Entry.objects.select_related("board__kernel", "board__device").filter(pk=entry_id).first()
    )
    if entry is None:
        raise Http404(f"There is no entry {entry_id}.")
    if entry.board_id not in rankings:
        rankings[entry.board_id] = rank(entry.board, branch=query.text(request, "branch"))
    ranked = next((e for e in rankings[entry.board_id].entries if e.entry_id == entry_id), None)
    if ranked is None:
        raise InputError(Problem(name, f"entry {entry_id} has no results on this branch"))
    sizes = Counter(cell.submission_id for cell in ranked.cells.values())
    parts: dict[int, set[int] | None] = {
        pk: {case_id for case_id, cell in ranked.cells.items() if cell.submission_id == pk}
        for pk, _ in sizes.most_common(_DOCUMENTS_A_SIDE)
    }
    row = Submission.objects.with_names().find(ranked.submission_id, request.user)
    return _Side(row, True, parts or {row.pk: None})


def _open(side: _Side, with_code: bool) -> list[RunResult]:
    opened = []
    for document in Document.objects.filter(pk__in=side.parts).order_by("pk"):
        content, wanted = document.read(with_code=with_code), side.parts[document.pk]
        pairs = zip(document.case_ids, content.cases, strict=True)
        cases = tuple(case for pk, case in pairs if wanted is None or pk in wanted)
        # The kernel may have been renamed since.
        content = replace(content, cases=cases, kernel_id=side.row.kernel.name)
        opened.append(replace(content, problem_hash=side.row.problem_hash or None))
    return opened


def _is_same_entry(base: Submission, new: Submission) -> bool:
    """Only an entry can regress. Its pull requests may upload with another account's token."""
    is_namesake = (base.entry.board_id, base.entry.key) == (new.entry.board_id, new.entry.key)
    return is_namesake and (base.entry_id == new.entry_id or bool(new.branch_key))


def _is_same_code(base: Submission, new: Submission) -> bool:
    def version(row: Submission) -> tuple[int, str, str]:
        return row.entry.board_id, row.source_hash, row.software_key

    return bool(base.source_hash) and base != new and version(base) == version(new)


def _picker(request: HttpRequest, name: str) -> Column[Submission]:
    def choose(row: Submission) -> Cell:
        return Cell(f"As {name}", href=query.changed(request, {name: row.pk}))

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
            empty="Nothing that the two sides record.",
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


# Two sides' cases, and their other metrics, as tables.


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
        return Cell(case.ratio, css=f"strong {_time_tone(case)}")

    def change(case: CaseComparison) -> Cell | None:
        if not case.ratio:
            return None
        end = 0.5 + math.log(case.ratio) / reach / 2
        return Cell(case.ratio, bar=(0.5, end), css=_time_tone(case))

    def amount(case: CaseComparison, value: float | None) -> Cell:
        if value is None:
            return Cell(None)
        return Cell(value, metrics.show(Quantity(value, case.unit.hint, case.unit.counts_flops)))

    columns: list[Column[CaseComparison]] = [
        Column("case", "Case", name, css="name"),
        Column("verdict", "Verdict", verdict),
        Column("ratio", "Ratio", ratio, _ratio_text, hint="New time over base time"),
        Column("change", "", change, css="bars centred minor", only="page"),
        Column("base", "Base", lambda case: amount(case, case.base), formats.number),
        Column("new", "New", lambda case: amount(case, case.new), formats.number),
        Column("quantity", "Quantity", lambda case: case.unit.hint.value, only="export"),
        Column("base_peak_bytes", "Base memory", lambda case: case.base_peak_bytes, short_bytes),
        Column("new_peak_bytes", "New memory", lambda case: case.new_peak_bytes, short_bytes),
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


def _time_tone(case: CaseComparison) -> str:
    return "quiet" if case.verdict is Verdict.MORE_MEMORY else _TONES.get(case.verdict, "quiet")


def _ratio_text(ratio: float) -> str:
    return wording.ratio_text(ratio) if ratio < 2 else formats.factor(ratio)


def _metrics_table(
    base: Sequence[RunResult], new: Sequence[RunResult], cases: Sequence[CaseComparison]
) -> Table[_MetricPair]:
    """In the order of the cases, with what differs first."""
    pairs = list(_pairs(base, new, cases))
    titles = metrics.titles({pair.example.name: pair.example for pair in pairs}.values())
    pairs.sort(key=lambda p: (len(set(p.values)) == 1, quantity_of(p.example).hint in _MEASURED))

    def ratio(pair: _MetricPair) -> Cell:
        before, after = pair.values
        return Cell(1.0, "same", css="quiet") if before == after else Cell(quotient(after, before))

    columns: list[Column[_MetricPair]] = [
        Column("case", "Case", lambda pair: Cell(pair.case.id, pair.case.label), css="name"),
        Column(
            "metric",
            "Metric",
            lambda pair: Cell(metrics.export_key(pair.example), titles[pair.example.name]),
            css="short",
        ),
        Column("base", "Base", lambda pair: metrics.cell(pair.base), formats.number),
        Column("new", "New", lambda pair: metrics.cell(pair.new), formats.number),
        Column("ratio", "Ratio", ratio, formats.factor, hint="New over base"),
    ]
    caption = "All else that the runs report, with what differs first."
    return Table("metrics", "Other metrics", columns, pairs, caption=caption, page_size=20)


def _pairs(
    base: Sequence[RunResult], new: Sequence[RunResult], cases: Sequence[CaseComparison]
) -> Iterator[_MetricPair]:
    before, after = ({c.id: c for run in side for c in run.cases} for side in (base, new))
    for name in dict.fromkeys(case.id for case in cases if case.id in before and case.id in after):
        old, own = metrics.of_cause(before[name]), metrics.of_cause(after[name])
        for key, example in (old | own).items():
            yield _MetricPair(after[name], example, old.get(key), own.get(key))
