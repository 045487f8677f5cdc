import json
from datetime import UTC, datetime

import pytest

from tests.zoo.importers.reading import (
    cases,
    file_text,
    gbench,
    metrics,
    only_case,
    reading,
    warnings,
)
from zoo.errors import InputError


def aggregates(name, tagged, **times):
    return [
        {"name": f"{name}_{kind}", "iterations": 3, "real_time": time}
        | ({"run_name": name, "run_type": "aggregate", "aggregate_name": kind} if tagged else {})
        for kind, time in times.items()
    ]


def test_the_context_gives_the_date_commit_device_and_kernel():
    [submission] = reading(file_text("gbench.json")).submissions

    assert submission.ran_at == datetime(2026, 1, 5, 9, tzinfo=UTC)
    assert (submission.commit.id, submission.device.name) == ("0123abc", "Example GPU")
    assert submission.kernel_id == "copy_bench"
    assert submission.environment == {"host_name": "builder", "num_cpus": "8"}


def test_a_row_gives_its_real_time_counters_and_axes():
    case = cases(file_text("gbench.json"))["BM_copy/64/rows:8/manual_time"]

    assert case.time_s == pytest.approx(1.25e-6)
    assert (case.rate.value, metrics(case)["hits"]) == (51200000, 3)
    assert case.axes == {"benchmark": "BM_copy", "arg0": 64, "rows": 8}


@pytest.mark.parametrize("name", ["gbench.json", "gbench.csv"])
def test_errors_and_skips_have_no_time(name):
    found = cases(file_text(name).rstrip())

    assert (found["BM_large"].status, found["BM_large"].error) == ("failed", "allocation failed")
    assert (found["BM_half"].status, found["BM_half"].accept_reason) == (
        "skipped",
        "no such type here",
    )
    assert found["BM_large"].time_s is found["BM_half"].time_s is None


def test_the_csv_is_found_under_its_preamble_and_its_aggregates_are_no_cases():
    [submission] = reading(file_text("gbench.csv")).submissions

    assert (submission.kernel_id, submission.ran_at.hour) == ("copy_bench", 9)
    labels = [case.label for case in submission.cases]
    assert labels == ["BM_copy<pair<int, int>>/64", "BM_fill", "BM_half", "BM_large"]
    assert submission.cases[1].samples == pytest.approx([10.5e-6, 11.5e-6, 30.5e-6])


def test_appended_csv_files_are_repetitions():
    assert len(cases(file_text("gbench.csv") * 2)["BM_fill"].samples) == 6


def test_each_repetition_is_read_in_its_own_unit():
    units = [(990, "ns"), (2, "us"), (0.003, "ms")]
    case = only_case(gbench(*({"real_time": t, "time_unit": unit} for t, unit in units)))

    assert case.samples == pytest.approx([0.99e-6, 2e-6, 3e-6])
    assert (case.time_s, metrics(case)["sample_count"]) == (2e-6, 3)


@pytest.mark.parametrize("tagged", [True, False])
def test_aggregates_stand_in_only_where_there_are_no_repetitions(tagged):
    summary = aggregates("BM_a", tagged, mean=20, median=11, stddev=2, cv=0.1, max=99)

    alone = only_case(gbench(*summary))
    repeated = only_case(gbench({"real_time": 1}, {"real_time": 3}, *summary))

    assert metrics(alone) == pytest.approx(
        {"time_s": 11e-6, "sample_count": 3, "noise": 0.1, "mean_s": 20e-6}
    )
    assert repeated.time_s == pytest.approx(2e-6)


def test_a_name_that_only_ends_like_an_aggregate_is_a_case():
    rows = [{"name": "BM_running_mean"}, {"name": "BM_running"}, {"name": "BM_a_fast"}]

    found = cases(gbench(*rows, *aggregates("BM_a", False, mean=1, median=1, stddev=0)))

    assert list(found) == ["BM_running_mean", "BM_running", "BM_a_fast", "BM_a"]


def test_complexity_rows_are_no_cases():
    document = gbench()
    document["benchmarks"] += [{"name": "BM_a_BigO", "big_o": "N"}, {"name": "BM_a_RMS", "rms": 0}]

    assert list(cases(document)) == ["BM_a"]


def test_one_failed_repetition_fails_the_case():
    assert only_case(gbench({}, {"error_occurred": True, "real_time": 0})).status == "failed"


def test_a_time_of_zero_is_told():
    assert "never ranks" in warnings(gbench({"real_time": 0}))


@pytest.mark.parametrize("token", ["NaN", "-Infinity", "nan", "-nan", "inf", "1e999"])
def test_a_counter_that_is_not_finite_is_left_out(token):
    text = json.dumps(gbench({"ratio": "TOKEN"})).replace('"TOKEN"', token)

    assert "ratio" not in metrics(only_case(text))
    assert "ratio was left out" in warnings(text)


@pytest.mark.parametrize(
    ("sound", "written"), [("100", "1,234,567"), ("100", "1.234.567"), ("./x", r"C:\work\x.exe")]
)
def test_what_old_versions_wrote_that_is_not_json_is_mended(sound, written):
    text = json.dumps(gbench(executable="./x")).replace(sound, written)

    assert only_case(text).time_s == 2e-6


def test_a_counter_cannot_replace_the_time():
    text = json.dumps(gbench({"time_s": 9, "X": 7})).replace('"X"', '"real_time"')

    assert only_case(text).time_s == 2e-6


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"time_unit": "min"}, r'benchmarks\[0\]: time_unit "min"'),
        ({"real_time": -1}, "is not a time"),
        ({"real_time": None}, "real_time is missing"),
        ({"real_time": "fast"}, r"benchmarks\[0\].real_time: is not a number"),
        ({"name": 3}, r"benchmarks\[0\].name: is not text"),
    ],
)
def test_a_bad_row_is_named(row, message):
    with pytest.raises(InputError, match=message):
        reading(gbench(row))


@pytest.mark.parametrize(
    ("date", "is_dated", "warning"),
    [("2019-06-02 14:30:00", True, "read as UTC"), ("06/02/19 14:30:00", False, "ambiguous")],
)
def test_a_doubtful_date_imports_with_a_warning(date, is_dated, warning):
    assert reading(gbench(date=date)).submissions[0].imported.dated is is_dated
    assert warning in warnings(gbench(date=date))
    assert warnings(gbench(date=date), ran_at=datetime(2020, 1, 1, tzinfo=UTC)) == ""


@pytest.mark.parametrize(("word", "status"), [("WAHR", "failed"), ("FAUX", "skipped")])
def test_an_error_flag_that_a_spreadsheet_translated_is_read(word, status):
    header = "name;iterations;real_time;cpu_time;time_unit;error_occurred;error_message"

    assert only_case(f"{header}\nBM_a;;;;;{word};no\n").status == status


def test_benchmarks_of_one_name_are_told_apart_by_their_family():
    rows = [{"name": "BM_a/8", "family_index": family, "real_time": family} for family in (3, 3, 5)]

    found = cases(gbench(*rows))

    assert {label: case.time_s for label, case in found.items()} == pytest.approx(
        {"BM_a/8": 3e-6, "BM_a #2/8": 5e-6}
    )
    assert found["BM_a/8"].id == only_case(gbench({"name": "BM_a/8"})).id


def test_a_counter_that_is_written_as_text_is_kept():
    content = gbench({"bytes_per_second": "1.5e9", "hits": "12k", "label": "7"})

    assert metrics(only_case(content)).keys() == {
        "time_s",
        "sample_count",
        "iterations",
        "bytes_per_s",
    }
    assert only_case(content).rate.value == 1.5e9
    assert '"hits" was left out' in warnings(content)
