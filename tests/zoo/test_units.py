import pytest

from zoo.units import Hint, short_value


@pytest.mark.parametrize(
    ("value", "hint", "text"),
    [
        (362.016e-6, Hint.DURATION, "362 µs"),
        (36.2016e-6, Hint.DURATION, "36.2 µs"),
        (2.0, Hint.DURATION, "2.00 s"),
        (999.7e-6, Hint.DURATION, "1.00 ms"),
        (99.97e-6, Hint.DURATION, "100 µs"),
        (0.0, Hint.DURATION, "0 ns"),
        (1.7e308, Hint.DURATION, "1.7e+308 s"),
        (492.0, Hint.ITEM_RATE, "492"),
        (5.0, Hint.ITEM_RATE, "5"),
        (58.688e9, Hint.ITEM_RATE, "58.7G"),
        (2**26, Hint.BYTES, "64.0 MiB"),
        (0.0, Hint.BYTES, "0 B"),
        (0.005, Hint.PERCENTAGE, "0.50%"),
        (0.3811, Hint.PERCENTAGE, "38.1%"),
        (1048576.0, None, "1048576"),
        (12345.678, None, "12350"),
        (-0.123456, None, "-0.1235"),
        (0.5, None, "0.5"),
    ],
)
def test_pages_show_three_or_four_digits(value, hint, text):
    assert short_value(value, hint) == text
