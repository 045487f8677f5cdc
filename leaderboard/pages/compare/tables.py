"""Two sides' cases, and their other metrics, as tables."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leaderboard.models import Submission
from leaderboard.pages.common import metrics
from leaderboard.rankings.arithmetic import ratio as quotient
from leaderboard.web import cells, formats, links
from leaderboard.web.tables.model import Cell, Column, Table, Tone
from zoo.compare import wording
from zoo.compare.model import CaseComparison, Evidence, Verdict
from zoo.metrics import Metric, Quantity, quantity_of
from zoo.results import CaseResult, RunResult
from zoo.units import Hint

TONES: dict[str, Tone] = {
    Verdict.FAILED: "bad",
    Verdict.SLOWER: "bad",
    Verdict.MISSING: "bad",
    Verdict.INCONCLUSIVE: "warn",
    Verdict.FASTER: "good",
    Verdict.NEW: "info",
}

# These differ a little between any two runs, so a difference in them says least.
_MEASURED = (Hint.DURATION, Hint.ITEM_RATE, Hint.BYTE_RATE, Hint.SAMPLE_SIZE)


class _MetricPair(NamedTuple):
    case: CaseResult
    example: Metric
    base: Metric | None
    new: Metric | None

    @property
    def values(self) -> list[float | None]:
        return [quantity_of(each).value if each else None for each in (self.base, self.new)]


def cases_table(new: Submission, cases: Sequence[CaseComparison]) -> Table[CaseComparison]:
    board = new.entry.board
    reach = max([math.log(1.25), *(abs(math.log(case.ratio)) for case in cases if case.ratio)])

    def name(case: CaseComparison) -> Cell:
        # A case that only the base has may belong to another kernel.
        if case.verdict is Verdict.MISSING:
            return Cell(case.id, case.title)
        href = links.case(new.kernel.name, case.id, board.device.name, board.timing)
        return Cell(case.id, case.title, href)

    def verdict(case: CaseComparison) -> Cell:
        return Cell(case.verdict.value, tone=TONES.get(case.verdict, "plain"))

    def ratio(case: CaseComparison) -> Cell:
        return Cell(case.ratio, css=f"strong {TONES.get(case.verdict, 'quiet')}")

    def change(case: CaseComparison) -> Cell | None:
        if not case.ratio:
            return None
        end = 0.5 + math.log(case.ratio) / reach / 2
        return Cell(case.ratio, bar=(0.5, end), css=TONES.get(case.verdict, "quiet"))

    def amount(case: CaseComparison, value: float | None) -> Cell:
        quantity = (
            None if value is None else Quantity(value, case.unit.hint, case.unit.counts_flops)
        )
        return Cell(value, metrics.show(quantity) if quantity else None)

    columns: list[Column[CaseComparison]] = [
        Column("case", "Case", name, css="name"),
        Column("verdict", "Verdict", verdict),
        Column("ratio", "Ratio", ratio, _ratio_text, hint="New time over base time"),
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


def _ratio_text(ratio: float) -> str:
    return wording.ratio_text(ratio) if ratio < 2 else formats.factor(ratio)


def metrics_table(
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
