import pytest

from tests.zoo.importers.reading import file_text, metrics, only_case, reading, warnings
from zoo.errors import InputError


def test_each_series_is_an_implementation_with_a_rate_and_no_time():
    triton, torch = reading(file_text("triton.csv"), "softmax-speed.csv").submissions

    assert (triton.implementation.name, torch.implementation.name) == ("Triton", "Torch (fp16)")
    assert triton.kernel_id == torch.kernel_id == "softmax-speed"
    first = triton.cases[0]
    assert (first.label, first.time_s, first.rate.value) == ("M=4096 N=256", None, 150.5e9)
    assert torch.cases[2].status == "skipped"


def test_one_implementation_name_does_not_merge_the_series():
    submissions = reading(file_text("triton.csv"), implementation="v2").submissions

    assert [s.implementation.name for s in submissions] == ["v2/Triton", "v2/Torch (fp16)"]


@pytest.mark.parametrize(
    ("title", "metric", "expected"),
    [
        ("Mine", "TFLOPS", {"flops_per_s": 2.5e12}),
        ("Mine", "gbps", {"bytes_per_s": 2.5e9}),
        ("Mine", "ms", {"time_s": 0.0025}),
        ("Mine (Time (us))", None, {"time_s": 2.5e-6}),
        ("Mine (GB/s)", "ms", {"bytes_per_s": 2.5e9}),
        ("Mine", None, {"value": 2.5}),
        ("Mine", "speedup", {"speedup": 2.5}),
    ],
)
def test_the_unit_comes_from_the_header_or_else_from_the_flag(title, metric, expected):
    case = only_case(f"N,{title}\n8.0,2.5\n", metric=metric)

    assert metrics(case) == pytest.approx(expected | {"sample_count": 1})


def test_values_without_a_unit_say_what_to_pass():
    assert "pass --metric" in warnings("N,Mine\n8.0,2.5\n")


def test_a_repeated_x_is_folded_by_its_median():
    assert only_case("N,Mine (GB/s)\n8,1\n8.0,9\n8,2\n").rate.value == 2e9


@pytest.mark.parametrize("cell", ["0.0", "nan", "inf", "-1"])
def test_a_value_that_is_no_measurement_never_ranks(cell):
    assert only_case(f"N,Mine (ms)\n8,{cell}\n").status == "skipped"


@pytest.mark.parametrize(
    ("text", "series"),
    [
        ("M,N,K,cuBLAS,Triton\n8.0,8.0,8.0,17.1,4.0", ["cuBLAS", "Triton"]),
        ("batch,seq_len,causal,Flash\n1,128,True,2.5", ["Flash"]),
        ("N,experts,A,B" + "".join(f"\n{n}.0,8.0,1.5,2.5" for n in range(4)), ["A", "B"]),
        ("sparsity,N,A,B\n0.50,8.00,1.50,2.00\n0.75,8.00,1.50,3.25", ["A", "B"]),
    ],
)
def test_the_x_columns_are_found_without_a_unit(text, series):
    found = reading(text + "\n")

    assert (found.format, [s.implementation.name for s in found.submissions]) == (
        "triton-csv",
        series,
    )


@pytest.mark.parametrize("text", [",N,A,B\n0,8,2.5,1.5\n", "name,A,B\nrelu,2.5,1.25\n"])
def test_a_table_that_triton_did_not_write_needs_a_unit_and_names_its_cases_alike(text):
    with pytest.raises(InputError, match="pass --metric"):
        reading(text)

    found = reading(text, metric="ms")
    assert (found.format, [s.implementation.name for s in found.submissions]) == (
        "table",
        ["A", "B"],
    )
    assert found.submissions[0].cases[0].axes in ({"N": 8}, {"name": "relu"})


def test_a_doubtful_split_is_asked_about():
    with pytest.raises(InputError, match='"cuBLAS" could be a setting or a measurement'):
        reading("M,cuBLAS,Triton\n8.0,17.0,4.5\n", metric="ms")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("N,A (ms),A (ms)\n8,1,2\n", "same name"),
        ("N,A (ms)\n8,1\n16,2\nTotal,3\n", '"Total" is not a number'),
        ("N,A (ms)\n8,1\n16,#DIV/0!\n", "is not a number"),
        ("mode,A (ms)\nfast,1\nslow,OOM\nsafe,3\n", "line 4: stands under a row"),
        ("name,age\nsomeone,3\n", "not recognised"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(text, message):
    with pytest.raises(InputError, match=message):
        reading(text)


def test_error_bars_are_no_implementations():
    table = "N,Mine (ms),soft-max (ms),Mine-min (ms),Mine-max (ms)\n8,2.5,3.5,2.1,2.9\n"

    assert [s.implementation.name for s in reading(table).submissions] == ["Mine", "soft-max"]


@pytest.mark.parametrize(
    "text",
    [
        "M,N,A\uff08GB/s\uff09,B \uff08GB/s\uff09\n4,8,1.5,2.5\n4,16,3.5,4.5\n",
        "B (GB/s),A (GB/s),N,M\n2.5,1.5,8,4\n4.5,3.5,16,4\n",
        "M,A (GB/s),N,B (GB/s)\n4,1.5,8,2.5\n4,3.5,16,4.5\n",
        "Mine B,A,N,M\n2.5,1.5,8,4\n4.5,3.5,16,4\n",
        "M,A,N,B\n4,1.5,8,2.5\n4,3.5,16,4.5\n",
    ],
)
def test_other_brackets_and_another_order_of_columns_change_nothing(text):
    def rates(table):
        found = reading(table, metric=None if "/s" in table else "GB/s").submissions
        return {(s.implementation.name[-1], c.id): c.rate.value for s in found for c in s.cases}

    assert rates(text) == rates("M,N,A (GB/s),B (GB/s)\n4,8,1.5,2.5\n4,16,3.5,4.5\n")
