"""What goes into a comparison and what comes out."""

import statistics
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from zoo.metrics import Metric
from zoo.results import Status
from zoo.units import Hint, format_flop_rate, format_value


class Rule(StrEnum):
    DEFAULT = "default"
    ONEDNN = "onednn"


class Verdict(StrEnum):
    """A case's verdict, worst first."""

    FAILED = "failed"
    SLOWER = "slower"
    MORE_MEMORY = "more memory"
    MISSING = "missing"
    INCONCLUSIVE = "inconclusive"
    SAME = "same"
    FASTER = "faster"
    NEW = "new"


class Outcome(StrEnum):
    """The verdict on a whole comparison."""

    PASS = "pass"
    REGRESSION = "regression"
    INCONCLUSIVE = "inconclusive"


class Evidence(StrEnum):
    """What a difference was held against, strongest first."""

    PAIRS = "pairs"
    RUNS = "runs"
    HISTORY = "history"
    SAMPLES = "samples"
    SINGLE = "single time"
    T_TEST = "t-test"


@dataclass(frozen=True, slots=True)
class Unit:
    """Seconds, where lower is better, or a rate, where higher is."""

    hint: Hint = Hint.DURATION
    counts_flops: bool = False

    @property
    def is_rate(self) -> bool:
        return self.hint is not Hint.DURATION

    def show(self, value: float) -> str:
        return format_flop_rate(value) if self.counts_flops else format_value(value, self.hint)


@dataclass(frozen=True, slots=True)
class Run:
    """One case in one run."""

    value: float | None
    status: Status = Status.PASSED
    reason: str = ""
    samples: tuple[float, ...] = ()
    # A summary of the samples, for runs that do not hold them.
    noise: float | None = None
    sample_count: int | None = None
    turns_id: str | None = None
    # The metrics of a run that has neither a time nor a rate.
    unread: tuple[Metric, ...] = ()
    # The step of the clock that took the samples.
    tick_s: float = 0.0
    peak_bytes: float | None = None


@dataclass(frozen=True, slots=True)
class Match:
    """One case with its runs on each side. A side that lacks the case has none."""

    name: str
    base: tuple[Run, ...]
    new: tuple[Run, ...]
    unit: Unit = Unit()
    # Earlier values of the base's series, oldest first. They give the spread between runs.
    history: tuple[float, ...] = ()
    id: str = ""
    series: str = ""
    note: str = ""


@dataclass(frozen=True, kw_only=True, slots=True)
class CaseComparison:
    name: str
    id: str
    # The device or implementation, where a side holds several.
    series: str
    verdict: Verdict
    # New time over base time, so above 1 is slower, for rates too.
    ratio: float | None
    base: float | None
    new: float | None
    unit: Unit
    evidence: Evidence | None = None
    # How many pairs, runs or samples the smaller side had.
    count: int = 0
    # The smallest slowdown that would have been called slower, such as 0.025.
    detectable: float | None = None
    base_peak_bytes: float | None = None
    new_peak_bytes: float | None = None
    note: str = ""

    @property
    def title(self) -> str:
        return f"{self.series}: {self.name}" if self.series else self.name

    @property
    def memory_change(self) -> Literal["grew", "fell"] | None:
        """By over a tenth. Memory has no noise, so a threshold decides."""
        base, new = self.base_peak_bytes, self.new_peak_bytes
        if base is None or new is None or abs(new - base) <= base / 10:
            return None
        return "grew" if new > base else "fell"


@dataclass(frozen=True)
class Difference:
    """Something other than the results that is not the same on both sides."""

    what: str
    base: str | None
    new: str | None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    rule: Rule
    outcome: Outcome
    # Worst first.
    cases: tuple[CaseComparison, ...]
    differences: tuple[Difference, ...] = ()
    warnings: tuple[str, ...] = ()
    # The sides name other hosts or device models, so a difference need not be the code's.
    on_different_machines: bool = False

    @property
    def exit_status(self) -> int:
        return {Outcome.PASS: 0, Outcome.REGRESSION: 1, Outcome.INCONCLUSIVE: 3}[self.outcome]

    @property
    def counts(self) -> Counter[Verdict]:
        return Counter(case.verdict for case in self.cases)

    @property
    def ratio(self) -> float | None:
        """The geometric mean of the ratios of the cases that were judged by their times."""
        ratios = [case.ratio for case in self.cases if case.evidence and case.ratio]
        return statistics.geometric_mean(ratios) if ratios else None


def blames(rule: Rule, verdict: Verdict) -> bool:
    """Whether one case with this verdict makes a comparison a regression."""
    if verdict is Verdict.MISSING:
        return rule is not Rule.ONEDNN
    return verdict in (Verdict.FAILED, Verdict.SLOWER, Verdict.MORE_MEMORY)
