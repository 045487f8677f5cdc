"""What a metric means, read from its hint or else from its name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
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
# The most memory that one call held, beyond its inputs.
PEAK_BYTES = "peak_bytes"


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


def words_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SECONDS = {
    f"{prefix}{second}": size
    for prefix, size in {"": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9}.items()
    for second in words_of("s sec secs second seconds")
} | {"millis": 1e-3, "micros": 1e-6, "nanos": 1e-9}
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_BYTES = {
    **{f"{p}{b}": size for p, size in _PREFIXES.items() for b in ("b", "byte", "bytes")},
    **{f"{p}ib": 1024.0**power for power, p in enumerate("kmgt", start=1)},
}
_HERTZ = {f"{p}hz": size for p, size in _PREFIXES.items()}
_FLOPS = {f"{p}flop{s}": size for p, size in _PREFIXES.items() for s in ("", "s")}
_OPERATIONS = {f"{p}ops": size for p, size in _PREFIXES.items()}
_BYTES_PER_S = {f"{p}bps": size for p, size in _PREFIXES.items() if p}
_BITS = {f"{p}bit{s}": size / 8 for p, size in _PREFIXES.items() for s in ("", "s")}

_SMALL = {"milli": "m", "micro": "u", "mikro": "u", "nano": "n", "µ": "u", "μ": "u"}
_LARGE = {
    word: symbol
    for symbol, words in {
        "k": "kilo thousand tsd",
        "m": "mega million mio mln",
        "g": "giga billion mrd bn",
        "t": "tera trillion",
        "p": "peta",
    }.items()
    for word in words.split()
}
_SECOND = r"s(?:ec(?:ond)?s?)?(?![a-z\d])"
_SMALL_PREFIX = re.compile(rf"(?i)(?<![a-z])({'|'.join(_SMALL)})(?:[ _-]+|(?=sec))(?={_SECOND})")
_LARGE_PREFIX = re.compile(
    rf"(?i)(?<![a-z])(?:({'|'.join(_LARGE)})(?:s? of|s(?= )|\.)?[ _-]*|\b([kmgt]) )([a-z]+)"
)
_RATE = rf"(?:flops?|ops|[a-z]+[ _]?(?:/|per)[ _]?{_SECOND})"
_BEFORE_SECOND = re.compile(rf"(?i)[(\[][^()\[\]]*?\b(\w+)\.?[ -]{_SECOND}")
# A prefix that is joined to what is counted: no English word begins as "GUpdates" or "Mrays" does.
_JOINED_PREFIX = re.compile(r"(?<![A-Za-z])((?:[kKMGT][A-Z]|M[^\W\dA-Z_aeiouys])[a-z]{2,}) ?/")
# What may scale a unit, once the prefixes that are understood have become part of it.
_FACTOR = re.compile(
    rf"""(?ix)(?<![a-z\d])(?:
        (?:hundred|thousand|[mb]illion|trillion|tsd|mio|mln|mrd)s?(?![a-z])
        | (?<!\d\ )[x\u00d7*]\ ?10[0,]*k?(?![a-z\d]) | 1e[-+]?\d+\b | 10\ ?(?:\^|\*\*)
        | per[ _]10[0,]*k?\b
        | (?:femto|pico|centi|deci|kilo|[mun])[ _-]{_SECOND}
        | (?:kilo|mega|giga|tera|peta|exa|[kmgt][ei]bi)[ _-]?{_RATE}
        | [kmgt][ _-](?![kmgtp](?:flop|i?b|ops)){_RATE}
        | (?<![^(\[])(?:in\ )?(?:(?:10[0,]*|0\.0*1)(?:\ ?[mun]?{_SECOND}|\ {_RATE}|s?[)\]]))
        | (?<=[(\[])(?:in\ )?(?:[kmg]|milli|micro|nano|kilo|mega|giga|tera)[)\]]
    )"""
)

# The one vocabulary for the names of metrics and for the headers of tables.
TIME_WORDS = words_of("time times timing timings latency duration elapsed runtime walltime")
DEVICE_WORDS = words_of("kernel gpu device cuda")
HOST_WORDS = words_of("cpu host wall")
TRANSFER_WORDS = words_of("copy transfer h2d d2h memcpy")
SETUP_WORDS = words_of("compile compilation build setup init load warmup tune autotune overhead")
BASELINE_WORDS = words_of("baseline base ref reference")
UNMEASURED_WORDS = words_of("timestamp timeout limit theoretical peak")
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
# The statistics that can stand for a case, best first. Most names give none.
CENTRAL = ("median", "", "mean", "min", "total")

_NOT_THE_CALL = words_of(
    "sigma dev ir tail percentile noise spread err error delta diff compiling compiled jit ctime "
    "create creation tuning budget floor"
).union(SETUP_WORDS, BASELINE_WORDS, UNMEASURED_WORDS)
_SECOND_CHOICE = words_of("walltime total warm batch first initial startup").union(
    HOST_WORDS, TRANSFER_WORDS
)
_SYMBOLS = words_of("s ms us ns")
_AVERAGES = {
    word: CENTRAL.index(kind) for word, kind in _STATISTICS.items() if kind in CENTRAL[:-1]
}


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
    return _unit(text[-200:])


def with_symbols(text: str) -> str:
    """With "usec" for "micro sec", and "tFLOPS" for "TeraFLOPS"."""

    def joined(match: re.Match[str]) -> str:
        unit = (match[2] or _LARGE.get(match[1].casefold(), "")) + match[3]
        return unit if unit.lower() in _SCALED else match[0]

    text = _SMALL_PREFIX.sub(lambda match: _SMALL.get(match[1].casefold(), match[0]), text)
    return _LARGE_PREFIX.sub(joined, text)


def has_factor(name: str) -> bool:
    """As "MFLOPS (x1000)" and "pico sec" have. Their unit is not read."""
    text = _spaced(name[-200:])
    # In brackets, any unknown word before "sec" may be a prefix.
    known = TIME_WORDS.union(DEVICE_WORDS, HOST_WORDS, _STATISTICS, _COUNTED, ["in", "per"])
    before = (word for word in _BEFORE_SECOND.findall(text.lower()) if not statistic_of(word))
    is_prefixed = any(word.lower() not in _SCALED for word in _JOINED_PREFIX.findall(text))
    return is_prefixed or _FACTOR.search(text) is not None or not known.issuperset(before)


def statistic_of(word: str) -> str:
    """Such as "mean" for "avg" and "spread" for "p99". Empty for any other word."""
    return _STATISTICS.get(word, "spread" if re.fullmatch(r"p\d\d+|\d\dth", word) else "")


def may_be_time_or_rate(name: str) -> bool:
    """As `frobs_s` and `tok_ms` may, which can mean "in seconds" as well as "a second"."""
    words = _split(name[-200:])
    if unit_named(name).hint is not Hint.DURATION or not TIME_WORDS.isdisjoint(words):
        return False
    if re.search(r"(?i)[(\[] ?s(ec)? ?[)\]]", name):
        return False
    clocks = DEVICE_WORDS.union(HOST_WORDS, TRANSFER_WORDS, SETUP_WORDS, ["in"])
    return any(
        (unit in ("s", "sec") or before in _COUNTED or f"/{unit}" in name)
        for before, unit in pairwise(word for word in words if not statistic_of(word))
        if unit in _SECONDS and before not in clocks and not before.isdigit()
    )


def is_time(metric: Metric) -> bool:
    """Whether this could be the time of one call: not a compile time, a spread or a tail."""
    name = _read_name(metric.name)
    return name.preference is not None and (metric.hint or name.unit.hint) is Hint.DURATION


def lacks_time_unit(metric: Metric) -> bool:
    """Whether the name says "time" but not in what unit. Such a value is stored, not guessed."""
    name = _read_name(metric.name)
    is_plain = metric.hint is None and name.unit.hint is None
    return is_plain and name.preference is not None and bool(name.words & TIME_WORDS)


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
    subjects = {_read_name(each.name).words.difference(_AVERAGES, _SECONDS) for each in times}
    names = [metric.name for metric in times]
    is_clear = TIME in names or len({words - TIME_WORDS for words in subjects}) < 2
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


def _spaced(name: str) -> str:
    return with_symbols(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name))


def _split(name: str) -> list[str]:
    plain = re.sub("[µμ]", "u", _spaced(name).lower()).replace("%", " percent ")
    # What is left of "µs" in a wrong encoding is no second.
    plain = re.sub(r"([^\W\x00-\x7f]|[?\ufffd])(?=s(ec)?\b)", "x", plain)
    return re.findall(r"[a-z0-9]+", re.sub(r"/\s*(?=s(ec|econd)?\b)", " per ", plain))


@lru_cache(maxsize=4096)
def _read_cached(name: str) -> _Name:
    ordered = _split(name)
    words = frozenset(ordered)
    is_tail = any(statistic_of(w) not in CENTRAL or re.fullmatch(r"p\d|\d+th", w) for w in words)
    statistic = min((_AVERAGES[w] for w in words & _AVERAGES.keys()), default=CENTRAL.index(""))
    unit = _unit(name)
    says_time = not words.isdisjoint([*TIME_WORDS, *DEVICE_WORDS, *_AVERAGES])
    if unit.hint is Hint.DURATION and not says_time and _names_a_size(name, ordered):
        unit = Quantity(1.0, None)
    is_vague = unit.hint is Hint.DURATION and not says_time
    preference = (bool(words & _SECOND_CHOICE), is_vague, statistic)
    return _Name(words, unit, None if is_tail or words & _NOT_THE_CALL else preference)


def _names_a_size(name: str, words: list[str]) -> bool:
    """`S`, `NS`, `S_kv` and `seq_S` are dimensions far more often than they are times."""
    if len(words) == 1:
        return words[0] in _SYMBOLS
    is_last = words[-1] == "s" and not (name.endswith("S") and not name.isupper())
    return _SECONDS.keys() & set(words) == {"s"} and not is_last and "per" not in words


def _read_name(name: str) -> _Name:
    # Units and statistics stand at a name's end; the cut bounds what the cache can hold.
    return _read_cached(name[-200:])


def _unit(name: str) -> Quantity:
    if has_factor(name):
        return Quantity(1.0, None)
    words = _split(name)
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
    counted, seconds = _counted_per_second(words)
    per_second = 1 / seconds
    for word in words:
        if word in _FLOPS and (counted or not {"count", "total", "num"} & set(words)):
            return Quantity(_FLOPS[word] * per_second, Hint.ITEM_RATE, counts_flops=True)
        if word in _BYTES_PER_S:
            return Quantity(_BYTES_PER_S[word], Hint.BYTE_RATE)
    if not counted:
        is_rate = bool(words) and words[-1] in ("fps", "qps", "gops", "tops")
        return Quantity(_OPERATIONS.get(words[-1], 1.0), Hint.ITEM_RATE) if is_rate else None
    if size := _BYTES.get(counted) or _BITS.get(counted):
        return Quantity(size * per_second, Hint.BYTE_RATE)
    return Quantity(_SCALED.get(counted, 1.0) * per_second, Hint.ITEM_RATE)


_ITEMS = {
    f"{prefix}{item}": size
    for item in words_of(
        "items elem elems elements tok toks tokens samples img imgs images iters iterations steps "
        "frames req reqs requests queries calls rows keys pixels batches"
    )
    for prefix, size in _PREFIXES.items()
} | _OPERATIONS
_COUNTED = {*_ITEMS, *_FLOPS, *_BYTES} - {"b"}
_SCALED = {
    f"{prefix}{item}{plural}": size
    for item in words_of(
        "op elem element item key pix pixel sample tok token cell point row ray tri triangle "
        "voxel hash hashes msg message update lup edge inst instruction"
    )
    for prefix, size in _PREFIXES.items()
    for plural in ("", "s")
} | {**_ITEMS, **_FLOPS, **_BYTES, **_BITS, **_HERTZ}


def _counted_per_second(words: list[str]) -> tuple[str, float]:
    """What is counted and in how many seconds, for `bytes_per_ms`, `GB/s` and `gb_s` alike."""
    for index, word in enumerate(words[1:], start=1):
        counted = words[max(index - 2, 0)]
        # "time/s" is how physicists write a time in seconds.
        if word in _SECONDS and words[index - 1] == "per" and counted not in TIME_WORDS:
            return counted, _SECONDS[word]
        if word in ("s", "sec") and words[index - 1] in _COUNTED:
            return words[index - 1], 1.0
    return "", 1.0
