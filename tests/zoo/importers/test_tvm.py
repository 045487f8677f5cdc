import pytest

from tests.zoo.importers.reading import cases, file_text, only_case, reading
from zoo.errors import InputError


def table(*rows):
    return "".join(row.replace("|", "\t") + "\r\n" for row in rows)


def test_rows_are_named_by_the_user_s_columns_alone():
    first, single, _, skipped, failed = cases(file_text("tvm.csv")).values()

    assert first.axes == {"dtype": "int8", "input_shape": "[1, 8, 8]", "vectors": 16}
    assert (first.time_s, first.noise) == pytest.approx((0.75e-6, 0.1))
    assert single.noise is None
    assert (skipped.status, skipped.accept_reason) == ("skipped", "too large")
    assert (failed.status, failed.error) == ("failed", "wrong output")


@pytest.mark.parametrize(
    "rows",
    [
        ("n|status|median(µsec)|min(µsec)", "4|SUCCESS|2.000|1.000"),
        ("N|STATUS|" + "median(µsec)".upper(), "4|success|2.000"),
        ("row_status|timings_mean_usecs|n|gflops", "SUCCESS|2.000|4|17.5"),
        ("n|timings_min_usecs", "4|2.000"),
        ("n|status|median(ms)", "4|SUCCESS|0.002"),
    ],
)
def test_any_choice_and_order_of_columns_gives_the_same_case(rows):
    case = only_case(table(*rows))

    assert case.id == only_case(table("n|row_status|timings_median_usecs", "4|SKIP|")).id
    assert case.time_s == pytest.approx(2e-6)


def test_a_success_recorded_after_a_failure_does_not_hide_it():
    text = table("n|row_status|timings_median_usecs", "4|FAIL|", "4|SUCCESS|2.000")

    assert only_case(text).status == "failed"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (("n|status|median(?sec)", "4|SUCCESS|2.000"), "no known unit"),
        (("n|status|median(usec)", "4|OK|2.000"), 'line 2, column "status"'),
        (("n|status|median(usec)", "4|SUCCESS|"), "but no time"),
        (("n|row_status", "4|SUCCESS"), "no column of times"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(rows, message):
    with pytest.raises(InputError, match=message):
        reading(table(*rows))
