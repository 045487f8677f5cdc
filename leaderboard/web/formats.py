"""Numbers for table columns and sentences, over zoo.units."""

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


def counted(amount: int, singular: str, plural: str = "") -> str:
    return f"{amount:,} {singular if amount == 1 else plural or singular + 's'}"
