"""What a column's header says: a unit, a statistic, and the thing that was measured.

"cublas_median_ms" has the unit ms, the statistic median and the subject cublas. "Time (ms)" and
"GFLOPs" have no subject, so they are measures of whatever the row names, and no implementations.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from zoo.metrics import (
    BASELINE_WORDS,
    CENTRAL,
    DEVICE_WORDS,
    HOST_WORDS,
    SETUP_WORDS,
    TIME_WORDS,
    TRANSFER_WORDS,
    Metric,
    Quantity,
    has_factor,
    may_be_time_or_rate,
    quantity_of,
    statistic_of,
    unit_named,
    with_symbols,
    words_of,
)
from zoo.units import Hint

_BRACKETED = re.compile(r"(.*\S)\s*\(((?:[^()]|\([^()]*\))+)\)")
_FULL_WIDTH = str.maketrans("\uff08\uff09", "()")
_DIMENSION = re.compile(
    r"(?i)\w\d?|[a-z]_\w+|n(um)?_\w+|\w*(size|len|length|dim|batch|heads?|ctx|rows|cols|tokens)"
)
_LONGEST = 300


RATE_WORDS = words_of("bandwidth bw throughput perf performance speed")
VALUE_WORDS = words_of("value result score measurement")
IMPLEMENTATION_WORDS = words_of(
    "implementation impl variant library lib provider backend method algorithm algo engine "
    "solution approach framework strategy"
)
# Results of a run other than its speed.
_OUTCOME_WORDS = words_of(
    "error errors err diff difference mismatch mismatches residual accuracy loss checksum speedup "
    "slowdown improvement gain vs percent percentage pct share efficiency occupancy utilization "
    "utilisation util intensity cycles ipc temp power watts energy clock mhz memory vram rss noise"
)
_AXIS_WORDS = words_of(
    "name benchmark test case op operation function model dtype type precision shape layout mode "
    "config configuration size batch block threads elements dataset input workload metric"
)
# What is timed beside the call, the call itself, and all such parts of one run.
BESIDE_WORDS = SETUP_WORDS | TRANSFER_WORDS | BASELINE_WORDS | {"alloc"}
CALL_WORDS = DEVICE_WORDS | {"compute"}
PHASE_WORDS = words_of(
    "real user sys fwd bwd forward backward prefill decode ttft tpot itl e2e"
).union(BESIDE_WORDS, CALL_WORDS, HOST_WORDS)
_FILLERS = words_of("per call iter iteration op run of in y effective achieved exec execution")


@dataclass(frozen=True)
class Heading:
    # Without a unit in brackets.
    name: str
    words: tuple[str, ...]
    # Of a time or a rate.
    unit: Quantity | None
    bracketed: str | None
    statistic: str
    subject: frozenset[str]
    # Whether its unit is in doubt, as in "frobs_s" and "MFLOPS (x1000)". It then has none.
    is_ambiguous: bool

    def has(self, words: frozenset[str]) -> bool:
        return not words.isdisjoint(self.words)

    @property
    def names_a_measure(self) -> bool:
        """As "Elapsed", "gpu_time" and "Average" do, with a unit or without."""
        ends_as_one = not (TIME_WORDS | RATE_WORDS).isdisjoint(self.words[-1:])
        if self.unit or self.is_ambiguous or ends_as_one:
            return True
        return not self.subject and (bool(self.statistic) or self.has(VALUE_WORDS | TIME_WORDS))

    @property
    def is_dimension(self) -> bool:
        return _DIMENSION.fullmatch(self.name) is not None

    @property
    def is_axis(self) -> bool:
        """Wherever the column stands."""
        is_named = "config" in self.words or self.words == ("bytes",)
        return is_named or self.is_dimension or not _AXIS_WORDS.isdisjoint(self.words[-1:])

    @property
    def is_size(self) -> bool:
        """An axis that no rival is called, as one may be "A" or "v2"."""
        return self.is_axis and (len(self.name) > 2 or self.name.upper() in ("M", "N", "K"))

    @property
    def is_outcome(self) -> bool:
        """As "max_abs_error" and "speedup_vs_torch" are; "memory_efficient" is a name."""
        is_ratio = self.has(words_of("speedup percent pct vs")) or self._is_scaling
        return is_ratio or not _OUTCOME_WORDS.isdisjoint(self.words[-1:])

    @property
    def mentions_outcome(self) -> bool:
        return self.has(_OUTCOME_WORDS) or self.subject in ({"abs"}, {"rel"}) or self._is_scaling

    @property
    def _is_scaling(self) -> bool:
        return "scaling" in self.words and self.has(words_of("weak strong"))


@lru_cache(maxsize=1024)
def speed_unit(text: str) -> Quantity | None:
    """The unit of time or rate in a text that is known to name a unit."""
    plain = unicodedata.normalize("NFKC", text[-_LONGEST:])
    if may_be_time_or_rate(plain):
        return None
    unit = unit_named(plain)
    return unit if unit.hint in (Hint.DURATION, Hint.ITEM_RATE, Hint.BYTE_RATE) else None


@lru_cache(maxsize=1024)
def heading_of(title: str) -> Heading:
    match = _BRACKETED.fullmatch(title.translate(_FULL_WIDTH)) if len(title) < _LONGEST else None
    is_unit = match and speed_unit(match[2]) and not has_factor(f"({match[2]})")
    name, bracketed = (title[: match.end(1)], match[2]) if match and is_unit else (title, None)
    plain = unicodedata.normalize("NFKC", name[-_LONGEST:]).replace("%", " percent ")
    spaced = with_symbols(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", plain))
    spaced = re.sub(r"(?i)(std?|standard)[ _.]+dev(iation)?", "stddev", spaced)
    words = tuple(re.findall(r"[^\W_]+", spaced.replace("/", " per ").casefold()))
    unit = speed_unit(bracketed) if bracketed else _unit_in_name(spaced, words)
    # In "Time x1000 (ms)" the factor is the unit's, and in "resnet x10 (ms)" it is not.
    if has_factor(spaced) and not (TIME_WORDS | RATE_WORDS).isdisjoint(words):
        unit = None
    statistics = {word: kind for word in words if (kind := _statistic(word, words))}
    # In "mean_latency_p95" and "total_time_median", the one that fits a case least decides.
    named = [kind for kind in statistics.values() if kind != "total"] or [*statistics.values()]
    worst = next((kind for kind in named if kind not in CENTRAL), named[0] if named else "")
    rest = (
        frozenset(words).difference(statistics) - _FILLERS - TIME_WORDS - RATE_WORDS - VALUE_WORDS
    )
    is_ambiguous = not unit and _has_unit(spaced) and may_be_time_or_rate(spaced)
    if not unit and has_factor(spaced):
        is_ambiguous = bool(bracketed) or "/s" in spaced or any(map(speed_unit, words))
    subject = rest - _unit_words(words) if (unit or is_ambiguous) and not bracketed else rest
    return Heading(name, words, unit, bracketed, worst, subject, is_ambiguous)


def _unit_in_name(name: str, words: tuple[str, ...]) -> Quantity | None:
    """`S` and `seq_S` are sizes, `gflop` counts operations, and `ms` alone is a time."""
    if name in ("ms", "us", "μs", "ns", "MS", "US", "\u039cS", "Ms", "Us"):
        return speed_unit(name)
    is_count = any(re.fullmatch("[kmgtp]?flop", word) for word in words) and words[-1] != "s"
    is_ratio = "per" in words and words[-1] in ("byte", "w", "watt", "cycle")
    if (is_count and "per" not in words) or is_ratio:
        return None
    return speed_unit(name) if _has_unit(name) else None


def _has_unit(name: str) -> bool:
    return quantity_of(Metric(name, 1.0)).hint is not None


def _unit_words(words: tuple[str, ...]) -> set[str]:
    """With what a rate counts, as the tokens in "tokens/s"."""
    pairs = zip(words, (*words[1:], ""), strict=True)
    return {
        word
        for word, following in pairs
        if unit_named(word).hint
        or (following == "per" and words[-1] in ("s", "sec", "second"))
        or unit_named(f"{word}_s").hint is Hint.ITEM_RATE
    }


def _statistic(word: str, words: tuple[str, ...]) -> str:
    return statistic_of(f"p{word}" if word.isdigit() and "value" in words else word)
