"""Quantities as people read them. Data always holds base units and ratios."""

from enum import StrEnum


class Hint(StrEnum):
    """The kind of quantity that a metric holds."""

    DURATION = "duration"
    ITEM_RATE = "item_rate"
    BYTES = "bytes"
    BYTE_RATE = "byte_rate"
    SAMPLE_SIZE = "sample_size"
    PERCENTAGE = "percentage"
    FREQUENCY = "frequency"


def _steps(base: float, *names: str) -> list[tuple[float, str]]:
    return [(base**power, name) for power, name in enumerate(names)]


_SCALES = {
    Hint.DURATION: [(1e-9, " ns"), (1e-6, " µs"), (1e-3, " ms"), (1.0, " s")],
    Hint.ITEM_RATE: _steps(1e3, "", "K", "M", "G", "T", "P"),
    Hint.BYTES: _steps(1024, " B", " KiB", " MiB", " GiB"),
    Hint.BYTE_RATE: _steps(1e3, " B/s", " KB/s", " MB/s", " GB/s", " TB/s", " PB/s"),
    Hint.FREQUENCY: _steps(1e3, " Hz", " KHz", " MHz", " GHz"),
}
_DURATION = _SCALES[Hint.DURATION]
_FLOP_RATE = _steps(1e3, *(f" {prefix}FLOP/s" for prefix in ("", "K", "M", "G", "T", "P")))


def format_value(value: float, hint: Hint | None) -> str:
    """285.873 µs, 58.688G, 64.000 MiB, 1750x or 0.50%; five digits where there is no hint."""
    if hint is None:
        return f"{value:.0f}" if abs(value) < 1e15 and value == int(value) else f"{value:.5g}"
    if hint is Hint.SAMPLE_SIZE:
        return f"{value:.0f}x"
    if hint is Hint.PERCENTAGE:
        return f"{value:.2%}"
    return _scaled(value, _SCALES[hint])


def format_duration(time_s: float) -> str:
    return _scaled(time_s, _DURATION)


def format_flop_rate(flops_per_s: float) -> str:
    return _scaled(flops_per_s, _FLOP_RATE)


def short_value(value: float, hint: Hint | None) -> str:
    """286 µs, 58.7G, 492, 64.0 MiB or 0.50%: three digits, and four where there is no hint."""
    if hint is None:
        return significant(value, 4, keeps_whole=True, keeps_zeros=False)
    if hint is Hint.SAMPLE_SIZE:
        return f"{value:,.0f}"
    if hint is Hint.PERCENTAGE:
        return f"{value:.2%}" if abs(value) < 0.1 else f"{significant(100 * value, 3)}%"
    return _short(value, _SCALES[hint], is_count=hint in (Hint.ITEM_RATE, Hint.BYTES))


def short_bytes(size: float) -> str:
    return short_value(size, Hint.BYTES)


def short_duration(time_s: float) -> str:
    return _short(time_s, _DURATION)


def short_flop_rate(flops_per_s: float) -> str:
    return _short(flops_per_s, _FLOP_RATE)


def _short(value: float, scales: list[tuple[float, str]], *, is_count: bool = False) -> str:
    size, unit = _step(abs(value) * (1 + 5e-4), scales)
    return significant(value / size, 3, keeps_whole=is_count and size == 1) + unit


def significant(
    number: float, digits: int, *, keeps_whole: bool = False, keeps_zeros: bool = True
) -> str:
    if not number or (keeps_whole and abs(number) < 1e15 and number == int(number)):
        return f"{number:.0f}"
    if not 1e-4 <= abs(number) < 1e9:
        return f"{number:.{digits}g}"
    exponent = int(f"{number:.{digits - 1}e}".partition("e")[2])
    decimals = digits - 1 - exponent
    text = f"{round(number, decimals):.{max(decimals, 0)}f}"
    return text if keeps_zeros or decimals < 1 else text.rstrip("0").rstrip(".")


def _step(reach: float, scales: list[tuple[float, str]]) -> tuple[float, str]:
    return next((scale for scale in reversed(scales) if reach >= scale[0]), scales[0])


def _scaled(value: float, scales: list[tuple[float, str]]) -> str:
    # The margin keeps 999.9999 µs from being shown as 1000.000 µs.
    size, unit = _step(abs(value) * (1 + 5e-7), scales)
    number = value / size
    return f"{number:.3f}{unit}" if abs(number) < 1e9 else f"{number:.3e}{unit}"
