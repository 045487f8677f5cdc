import pytest

from tests.zoo.importers.reading import cases, file_text, metrics, only_case, reading, warnings
from zoo.compare.comparing import compare
from zoo.errors import InputError

HEADER = "Benchmark,Device,Device Name,T,Skipped,Samples,GPU Time (sec),Noise"


def test_repeated_column_names_are_told_apart_by_position():
    case = cases(file_text("nvbench.csv"))["scan T=F32 Elements=1024"]

    assert metrics(case) == {
        "time_s": 0.0002,
        "sample_count": 500,
        "noise": 0.01,
        "Count": 1024,
        "items_per_s": 5120000,
        "warm_time_s": 0.00019,
        "nv/batch/sample_size": 900,
        "nv/cold/time/cpu/mean": 0.00021,
        "nv/cold/time/cpu/stdev/relative": 0.03,
    }


def test_a_later_benchmark_s_axes_are_found_after_the_measurements():
    found = cases(file_text("nvbench.csv"))

    assert found["select T=F32 Ratio=0.5 Mode=fast"].time_s == 0.003
    assert found["scan T=F64 Elements=1048576"].status == "skipped"
    assert len(found) == 6


def test_a_case_has_the_same_id_in_csv_and_in_json():
    label = "scan T=F32 Elements=1024"

    assert cases(file_text("nvbench.csv"))[label].id == cases(file_text("nvbench.json"))[label].id


@pytest.mark.parametrize(
    ("cell", "label", "is_doubtful"),
    [("1000", "b T=I8", False), ("1.9698598774121943", "b T=I8", False), ("8", "b T=I8 X=8", True)],
)
def test_a_later_benchmark_s_own_summary_is_no_axis(cell, label, is_doubtful):
    text = f"{HEADER},X,Elem/s (elem/sec)\na,0,G,I8,No,9,1,0,,\nb,0,G,I8,No,9,0.5,0,{cell},2000\n"

    assert list(cases(text)) == ["a T=I8", label]
    assert ("read as an axis" in warnings(text)) is is_doubtful


def test_an_unquoted_comma_in_a_type_does_not_shift_the_row():
    case = only_case(f"{HEADER}\nsort,0,G,map<int, pair<int, float>>,No,9,0.5,0.1\n")

    assert (case.axes, case.time_s) == ({"T": "map<int, pair<int, float>>"}, 0.5)


@pytest.mark.parametrize("row", ["sort,0,G,1,2,No,9,0.5,0.1", "sort,0,G,1,2,Yes,,,"])
def test_any_other_unquoted_comma_is_refused(row):
    with pytest.raises(InputError, match=r"line 2.*(needs quotes|a comma in a name)"):
        reading(f"{HEADER}\n{row}\n")


def test_appended_files_may_have_other_columns():
    second = HEADER.replace(",T,", ",N,M,")
    text = f"{HEADER}\na,0,G,I8,No,9,1,0\n{second}\nb,0,G,1,2,No,9,2,0\n"

    assert {label: c.time_s for label, c in cases(text).items()} == {"a T=I8": 1, "b N=1 M=2": 2}


def test_reordered_columns_are_refused():
    with pytest.raises(InputError, match="another order"):
        reading("GPU Time (sec),Skipped,T,Benchmark\n1,No,I8,a\n")


def test_a_comma_in_a_later_axis_cannot_spill_into_an_empty_column():
    text = f"{HEADER},Shape,Mode\na,0,G,I8,No,9,1,0,,\nb,0,G,I8,No,9,1,0,8,8,\n"

    with pytest.raises(InputError, match="line 3: has 11 cells"):
        reading(text)


@pytest.mark.parametrize(("batch_s", "told"), [("8e-06", ["a (2.00x)"]), ("4.4e-06", [])])
def test_a_comparison_tells_of_a_longer_batch_time_and_passes(batch_s, told):
    table = "Benchmark,Device,Skipped,GPU Time (sec),Batch GPU (sec)\na,0,No,2e-05,{}\n"

    comparison = compare(*(reading(table.format(s)).submissions for s in ("4e-06", batch_s)))

    assert comparison.exit_status == 0
    assert [line[-10:-1] for line in comparison.warnings if "batch time" in line] == told
