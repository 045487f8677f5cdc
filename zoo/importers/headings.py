"""What a column's header says: a unit, a statistic, and the thing that was measured.

"cublas_median_ms" has the unit ms, the statistic median and the subject cublas. "Time (ms)" and
"GFLOPs" have no subject, so they are measures of whatever the row names, and no implementations.
"""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache

from zoo.metrics import Metric, Quantity, quantity_of, unit_named
from zoo.units import Hint

_BRACKETED = re.compile(r"(.*\S)\s*\(((?:[^()]|\([^()]*\))+)\)")
_FULL_WIDTH = str.maketrans("\uff08\uff09", "()")
_DIMENSION = re.compile(
    r"(?i)\w\d?|[a-z]_\w+|n(um)?_\w+|\w*(size|len|length|dim|batch|heads?|ctx|rows|cols|tokens)"
)
_MANY_ITEMS = re.compile(r"(?i)(?<![a-z])([kmgt]) ?(elem|item|key|pix|sample|tok|cell|point|row)")
_BITS = re.compile(r"(?i)(?<![a-z])([kmgt]?)bits?(/|[ _]per[ _])")
_PREFIXES = {"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
_LONGEST = 300


def words_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


TIME_WORDS = words_of("time times timing latency duration elapsed runtime walltime")
RATE_WORDS = words_of("bandwidth bw throughput perf performance speed")
VALUE_WORDS = words_of("value result score measurement")
IMPLEMENTATION_WORDS = words_of(
    "implementation impl variant library lib provider backend method algorithm algo engine "
    "solution approach framework strategy"
)
# Results of a run other than its speed.
OUTCOME_WORDS = words_of(
    "error errors err diff difference mismatch mismatches residual accuracy loss checksum speedup "
    "slowdown improvement gain vs percent percentage pct share efficiency occupancy utilization "
    "utilisation util intensity cycles ipc temp power watts energy clock mhz memory vram rss noise"
)
_FILLERS = words_of("per call iter iteration op run of in y effective achieved exec execution")
_STATISTICS = {
    word: statistic
    for statistic, words in {
        "median": "median med p50",
        "mean": "mean avg average",
        "min": "min minimum best fastest",
        "total": "total",
        "max": "max maximum worst slowest",
        "stddev": "std stdev stddev sd deviation",
        "spread": "var variance iqr mad sem stderr ci ci95 cv q1 q3 jitter range lower upper",
    }.items()
    for word in words.split()
}
# The statistics that can stand for a case, best first.
CENTRAL = ("median", "", "mean", "min", "total")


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

    def has(self, words: frozenset[str]) -> bool:
        return not words.isdisjoint(self.words)

    @property
    def names_a_measure(self) -> bool:
        """As "Elapsed", "gpu_time" and "Average" do, with a unit or without."""
        if self.unit or (self.words and self.words[-1] in TIME_WORDS | RATE_WORDS):
            return True
        return not self.subject and (bool(self.statistic) or self.has(VALUE_WORDS | TIME_WORDS))

    @property
    def is_dimension(self) -> bool:
        return _DIMENSION.fullmatch(self.name) is not None


def speed_unit(text: str) -> Quantity | None:
    """The unit of time or rate in a text that is known to name a unit."""
    plain = re.sub(r"(?i)\b([num])second", r"\1sec", unicodedata.normalize("NFKC", text))
    unit = unit_named(plain)
    if unit.hint is Hint.ITEM_RATE and (bits := _BITS.search(plain)):
        return Quantity(unit.value * _PREFIXES.get(bits[1].lower(), 1.0) / 8, Hint.BYTE_RATE)
    if unit.hint is Hint.ITEM_RATE and unit.value == 1 and (many := _MANY_ITEMS.search(plain)):
        return replace(unit, value=_PREFIXES[many[1].lower()])
    return unit if unit.hint in (Hint.DURATION, Hint.ITEM_RATE, Hint.BYTE_RATE) else None


@lru_cache(maxsize=1024)
def heading_of(title: str) -> Heading:
    match = _BRACKETED.fullmatch(title.translate(_FULL_WIDTH)) if len(title) < _LONGEST else None
    name, bracketed = (
        (title[: match.end(1)], match[2]) if match and speed_unit(match[2]) else (title, None)
    )
    plain = unicodedata.normalize("NFKC", name[-_LONGEST:]).replace("%", " percent ")
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", plain)
    spaced = re.sub(r"(?i)(std?|standard)[ _.]+dev(iation)?", "stddev", spaced)
    words = tuple(re.findall(r"[^\W_]+", spaced.replace("/", " per ").casefold()))
    unit = speed_unit(bracketed) if bracketed else _unit_in_name(spaced, words)
    statistics = {word: kind for word in words if (kind := _statistic(word, words))}
    # In "mean_latency_p95" and "total_time_median", the one that fits a case least decides.
    named = [kind for kind in statistics.values() if kind != "total"] or [*statistics.values()]
    worst = next((kind for kind in named if kind not in CENTRAL), named[0] if named else "")
    rest = (
        frozenset(words).difference(statistics) - _FILLERS - TIME_WORDS - RATE_WORDS - VALUE_WORDS
    )
    subject = rest - _unit_words(words) if unit and not bracketed else rest
    return Heading(name, words, unit, bracketed, worst, subject)


def _unit_in_name(name: str, words: tuple[str, ...]) -> Quantity | None:
    """`S` and `seq_S` are sizes, `gflop` counts operations, and `ms` alone is a time."""
    if name in ("ms", "us", "μs", "ns", "MS", "US", "Ms", "Us"):
        return speed_unit(name)
    is_count = any(re.fullmatch("[kmgtp]?flop", word) for word in words) and words[-1] != "s"
    is_ratio = "per" in words and words[-1] in ("byte", "w", "watt", "cycle")
    if (is_count and "per" not in words) or is_ratio:
        return None
    return speed_unit(name) if quantity_of(Metric(name, 1.0)).hint else None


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


def _statistic(word: str, words: tuple[str, ...]) -> str | None:
    if word.isdigit() and "value" in words:
        word = f"p{word}"
    is_percentile = re.fullmatch(r"p\d\d\d?|\d\dth", word)
    return _STATISTICS.get(word, "spread" if is_percentile else None)
