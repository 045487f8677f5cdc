"""Numbers and long names, as table columns and sentences show them."""

from collections import defaultdict
from collections.abc import Iterable
from os.path import commonprefix

from zoo.units import Hint, short_value


def count(value: float) -> str:
    return f"{value:,.0f}"


def number(value: float) -> str:
    return short_value(value, None)


def percent(ratio: float) -> str:
    return short_value(ratio, Hint.PERCENTAGE)


def share(ratio: float) -> str:
    """Of a count, so with no more digits than tell one in a thousand."""
    return f"{ratio:.1%}".replace(".0%", "%")


def items(amount: float) -> str:
    return short_value(amount, Hint.ITEM_RATE)


def error(size: float) -> str:
    return f"{size:.2e}" if size else "0"


def byte_rate(bytes_per_s: float) -> str:
    return short_value(bytes_per_s, Hint.BYTE_RATE)


def factor(ratio: float) -> str:
    """1.04×, 12.3× or 1,234×: three digits, which is all that a measurement supports."""
    if not 0.1 <= ratio < 1e6:
        return f"{ratio:.2g}×"
    decimals = 2 if ratio < 9.995 else 1 if ratio < 99.95 else 0
    return f"{ratio:,.{decimals}f}×"


def change(ratio: float) -> str:
    """From the new time over the old: 12% slower, 0.4% faster or 2.10× slower."""
    times, word = (ratio, "slower") if ratio >= 1 else (1 / ratio, "faster")
    # "98% faster" would read as 98% less time.
    if times >= 1.495:
        return f"{factor(times)} {word}"
    return f"{times - 1:.{1 if times < 1.0995 else 0}%} {word}" if times >= 1.0005 else "same"


def slowdown(ratio: float) -> str:
    if ratio >= 2:
        return f"{factor(ratio)} slower"
    return f"{ratio - 1:.1%} slower"


def counted(amount: int, singular: str, plural: str = "") -> str:
    return f"{amount:,} {singular if amount == 1 else plural or singular + 's'}"


def shorten(name: str, width: int) -> str:
    """Names tend to differ at their ends, so the middle goes."""
    half = width // 2
    return name if len(name) <= width else f"{name[:half]}…{name[half + 1 - width :]}"


def shorten_apart(names: Iterable[str], width: int) -> dict[str, str]:
    """By name. Those that would look alike also keep the place where they first differ."""
    short = {name: shorten(name, width) for name in names}
    alike = defaultdict(list)
    for name, text in short.items():
        alike[text].append(name)
    for group in (group for group in alike.values() if group[1:]):
        start = len(commonprefix(group)) - width // 6  # noqa: RUF071 - they are no paths
        rests = shorten_apart([name[start:] for name in group], width)
        short |= {name: f"{name[: width // 4]}…{rests[name[start:]]}" for name in group}
    return short
