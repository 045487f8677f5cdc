"""How far an output may lie from the reference's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tolerance:
    """An element passes within `absolute + relative * |expected| + scaled * scale`.

    The scale is the root mean square of the expected output, unless the reference gives its own.
    """

    relative: float = 0.0
    scaled: float = 0.0
    absolute: float = 0.0
    # The share of an output's elements that may lie further off, and how far at most, if not zero.
    # NaN, infinity and an element that was never written are no such outliers.
    outliers: float = 0.0
    outlier_limit: float = 0.0
