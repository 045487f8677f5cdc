"""What a metric means, read from its hint or else from its name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from zoo.units import Hint

# The names that our own commands write.
TIME = "time_s"
SAMPLE_COUNT = "sample_count"
NOISE = "noise"
# Of submitted code and its baseline: a call's time by the worker's own clock, which none can
# shorten. With the mark TIMED_BY_WORKER, that is also the stored time.
WORKER_TIME = "worker_time_s"
TIMED_BY_WORKER = "timed_by_worker"
TICK = "tick_s"


class Metric(NamedTuple):
    name: str
    value: float
    hint: Hint | None = None
    short_name: str | None = None
    description: str | None = None


@dataclass(frozen=True, slots=True)
class Quantity:
    """A metric in base units. An item rate that counts floating-point operations says so."""

    value: float
    hint: Hint | None
    counts_flops: bool = False


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SECONDS = {
    **dict.fromkeys(_words("s sec secs second seconds"), 1.0),
    **dict.fromkeys(_words("ms msec msecs millis millisecond milliseconds"), 1e-3),
    **dict.fromkeys(_words("us usec usecs micros microsecond microseconds"), 1e-6),
    **dict.fromkeys(_words("ns nsec nsecs nanos nanosecond nanoseconds"), 1e-9),
}
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_BYTES = {
    **{f"{p}{b}": size for p, size in _PREFIXES.items() for b in ("b", "byte", "bytes")},
    **{f"{p}ib": 1024.0**power for power, p in enumerate("kmgt", start=1)},
}
_HERTZ = {f"{p}hz": size for p, size in _PREFIXES.items()}
_FLOPS = {f"{p}flop{s}": size for p, size in _PREFIXES.items() for s in ("", "s")}
_OPERATIONS = {f"{p}ops": size for p, size in _PREFIXES.items()}
_BYTES_PER_S = {f"{p}bps": size for p, size in _PREFIXES.items() if p}

_TIME_WORDS = _words("time times timing timings latency duration elapsed runtime")
_SPREAD = _words("std stdev stddev sd sigma deviation dev var variance iqr ir mad sem stderr ci")
_NOT_CENTRAL = _SPREAD | _words(
    "max maximum worst slowest tail q1 q3 percentile noise jitter spread err error cv range delta "
    "diff compile compilation compiling compiled jit build ctime create creation setup init load "
    "warmup tune tuning autotune timeout budget limit floor overhead timestamp "
    "baseline base ref reference theoretical peak"
)
_SECOND_CHOICE = _words(
    "cpu host wall walltime total warm batch copy transfer h2d d2h memcpy first initial startup"
)
_DEVICE_WORDS = _words("kernel gpu device cuda")
_SYMBOLS = _words("s ms us ns")
_STATISTICS = {"median": 0, "p50": 0, "med": 0, "mean": 2, "avg": 2, "average": 2}
_STATISTICS |= dict.fromkeys(_words("min minimum best fastest"), 3)
_UNNAMED_STATISTIC = 1


@dataclass(frozen=True)
class _Name:
    words: frozenset[str]
    unit: Quantity
    # Lower is a better candidate for a case's central figure; None is no candidate.
    preference: tuple[bool, bool, int] | None


def quantity_of(metric: Metric) -> Quantity:
    """A hint means that the value is in base units already; otherwise the name gives the unit."""
    unit = _read_name(metric.name).unit
    if metric.hint is not None:
        flops = unit.counts_flops and metric.hint is Hint.ITEM_RATE
        return Quantity(metric.value, metric.hint, flops)
    return Quantity(metric.value * unit.value, unit.hint, unit.counts_flops)


def unit_named(text: str) -> Quantity:
    """For text that is known to name a unit, such as "ms" in a table's header."""
    return _unit(_split(text[-200:]))


def is_time(metric: Metric) -> bool:
    """Whether this could be the time of one call: not a compile time, a spread or a tail."""
    name = _read_name(metric.name)
    return name.preference is not None and (metric.hint or name.unit.hint) is Hint.DURATION


def lacks_time_unit(metric: Metric) -> bool:
    """Whether the name says "time" but not in what unit. Such a value is stored, not guessed."""
    name = _read_name(metric.name)
    is_plain = metric.hint is None and name.unit.hint is None
    return is_plain and name.preference is not None and bool(name.words & _TIME_WORDS)


def find_time_s(metrics: Iterable[Metric]) -> float | None:
    """The central time: `time_s`, else a median before a mean before a minimum."""
    times = []
    for metric in filter(is_time, metrics):
        if metric.name == TIME:
            return metric.value
        times.append(metric)
    return _preferred(times).value if times else None


def time_candidates(metrics: Iterable[Metric]) -> list[str]:
    """If different things were timed, their metrics' names, with the one that is taken first.

    A mean beside a median is the same thing, and `time_s` leaves no doubt.
    """
    times = sorted(filter(is_time, metrics), key=_preference)
    subjects = {_read_name(each.name).words.difference(_STATISTICS, _SECONDS) for each in times}
    names = [metric.name for metric in times]
    is_clear = TIME in names or len({words - _TIME_WORDS for words in subjects}) < 2
    return [] if is_clear else names


def is_bare_unit(metric: Metric) -> bool:
    """Whether the name is "ms" or the like, which says neither that it is a time nor of what."""
    words = _read_name(metric.name).words
    return metric.hint is None and len(words) == 1 and words <= _SYMBOLS


def find_rate(metrics: Iterable[Metric]) -> Quantity | None:
    """The central rate: operations before bytes before other items."""
    rates = [
        (metric, quantity)
        for metric in metrics
        if _read_name(metric.name).preference is not None
        and (quantity := quantity_of(metric)).hint in (Hint.ITEM_RATE, Hint.BYTE_RATE)
    ]
    flops = [metric for metric, quantity in rates if quantity.counts_flops]
    traffic = [metric for metric, quantity in rates if quantity.hint is Hint.BYTE_RATE]
    return _preferred(flops or traffic or [metric for metric, _ in rates]) if rates else None


def _preferred(metrics: list[Metric]) -> Quantity:
    return quantity_of(min(metrics, key=_preference))


def _preference(metric: Metric) -> tuple[tuple[bool, bool, int] | None, str]:
    # The name breaks ties, so that the order of a document's metrics decides nothing.
    return _read_name(metric.name).preference, metric.name


def _split(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name)
    plain = re.sub("[µμ]", "u", spaced).lower().replace("%", " percent ")
    return re.findall(r"[a-z0-9]+", re.sub(r"/\s*(?=s(ec|econd)?\b)", " per ", plain))


@lru_cache(maxsize=4096)
def _read_cached(name: str) -> _Name:
    ordered = _split(name)
    words = frozenset(ordered)
    is_tail = any(re.fullmatch(r"p\d+|\d+th", word) for word in words - {"p50"})
    statistic = min(
        (_STATISTICS[w] for w in words & _STATISTICS.keys()), default=_UNNAMED_STATISTIC
    )
    unit = _unit(ordered)
    says_time = not words.isdisjoint([*_TIME_WORDS, *_DEVICE_WORDS, *_STATISTICS])
    if unit.hint is Hint.DURATION and not says_time and _names_a_size(name, ordered):
        unit = Quantity(1.0, None)
    is_vague = unit.hint is Hint.DURATION and not says_time
    preference = (bool(words & _SECOND_CHOICE), is_vague, statistic)
    return _Name(words, unit, None if is_tail or words & _NOT_CENTRAL else preference)


def _names_a_size(name: str, words: list[str]) -> bool:
    """`S`, `NS`, `S_kv` and `seq_S` are dimensions far more often than they are times."""
    if len(words) == 1:
        return words[0] in _SYMBOLS
    is_last = words[-1] == "s" and not (name.endswith("S") and not name.isupper())
    return _SECONDS.keys() & set(words) == {"s"} and not is_last and "per" not in words


def _read_name(name: str) -> _Name:
    # Units and statistics stand at a name's end; the cut bounds what the cache can hold.
    return _read_cached(name[-200:])


def _unit(words: list[str]) -> Quantity:
    if {"percent", "pct"} & set(words):
        return Quantity(0.01, Hint.PERCENTAGE)
    if rate := _rate_unit(words):
        return rate
    for word in reversed(words):
        for table, hint in ((_SECONDS, Hint.DURATION), (_HERTZ, Hint.FREQUENCY)):
            if word in table:
                return Quantity(table[word], hint)
        if word in _BYTES and word != "b":
            return Quantity(_BYTES[word], Hint.BYTES)
    if words in (["sample", "count"], ["samples"], ["iterations"]):
        return Quantity(1.0, Hint.SAMPLE_SIZE)
    return Quantity(1.0, None)


def _rate_unit(words: list[str]) -> Quantity | None:
    per_second = _counted_per_second(words)
    for word in words:
        if word in _FLOPS and (per_second or not {"count", "total", "num"} & set(words)):
            return Quantity(_FLOPS[word] * _per(per_second), Hint.ITEM_RATE, counts_flops=True)
        if word in _BYTES_PER_S:
            return Quantity(_BYTES_PER_S[word], Hint.BYTE_RATE)
    if per_second is None:
        is_rate = bool(words) and words[-1] in ("fps", "qps", "gops", "tops")
        return Quantity(_OPERATIONS.get(words[-1], 1.0), Hint.ITEM_RATE) if is_rate else None
    counted = per_second[0]
    if counted in _BYTES:
        return Quantity(_BYTES[counted] * _per(per_second), Hint.BYTE_RATE)
    return Quantity(_OPERATIONS.get(counted, 1.0) * _per(per_second), Hint.ITEM_RATE)


_COUNTED = _words("items elem elems elements tokens samples images").union(
    _BYTES.keys() - {"b"}, _FLOPS, _OPERATIONS
)


def _counted_per_second(words: list[str]) -> tuple[str, float] | None:
    """What is counted and in how many seconds, for `bytes_per_ms`, `GB/s` and `gb_s` alike."""
    for index, word in enumerate(words[1:], start=1):
        if word in _SECONDS and words[index - 1] == "per":
            return words[max(index - 2, 0)], _SECONDS[word]
        if word in ("s", "sec") and words[index - 1] in _COUNTED:
            return words[index - 1], 1.0
    return None


def _per(per_second: tuple[str, float] | None) -> float:
    return 1.0 if per_second is None else 1 / per_second[1]
