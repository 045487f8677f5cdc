"""The limits on an imported file, and the child process in which a server reads it."""

import json
from dataclasses import replace

import pytest

from benchmarks import server_refusals
from tests.payloads import case_payload, payload
from tests.zoo.importers.reading import cases, file_text, gbench, reading
from zoo import documents
from zoo.errors import InputError
from zoo.importers import converting
from zoo.importers.options import Options


@pytest.fixture
def three_cases_at_most(monkeypatch):
    monkeypatch.setattr("zoo.importers.runs.MAX_CASES", 3)


def undated(found):
    return found.format, found.warnings, [replace(s, ran_at=None) for s in found.submissions]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        *map(file_text, ["gbench.json", "nvbench.json", "pytest.json"]),
        file_text("gbench.json") + file_text("pytest.json").replace("\n", "\r\n"),
        json.dumps(payload(environment={"log": '} {"[\\'}), sort_keys=True, indent=0),
        json.dumps(payload()) + json.dumps(payload(arch="b")) + "\n\n" + json.dumps([payload()]),
        '{"context": {"kernel_id": 1}, "benchmarks": [{"name": "a", "real_time": 1}]}',
    ],
)
def test_every_encoding_reads_alike(text, encoding):
    assert undated(reading(text.encode(encoding))) == undated(reading(text))


def convert(text):
    with converting.converting(text.encode(), "it.csv", Options()) as (summary, bodies):
        return summary, [json.loads(body)["cases"] for body in bodies]


def test_the_child_gives_what_the_command_would():
    table = "N,A\n1.0,1.5\n2.0,2.5\n"
    expected = reading(table, "it.csv")

    summary, found = convert(table)

    assert found == [documents.to_document(each)["cases"] for each in expected.submissions]
    assert (summary.warnings, summary.columns) == (expected.warnings, expected.columns)
    assert summary.warnings[0].field == "metric"


@pytest.mark.parametrize(
    "text",
    [
        "[" + "[[]]," * 1_000_000 + "[]]",
        '{"benchmarks": [' + "1.5," * 3_000_000 + "1]}",
        "N,A (ms)\n" + "1,2\n" * 249_000,
        # Under 64 KiB, but each row is filled up to the header's width.
        "N," + ",".join(f"s{n}" for n in range(5000)) + "\n" + "1,1\n" * 8000,
    ],
    ids=["brackets", "values", "lines", "cells"],
)
def test_a_file_that_would_fill_the_memory_is_refused(monkeypatch, text):
    monkeypatch.setattr(converting, "MEMORY_LIMIT_BYTES", 96 * 2**20)
    with pytest.raises(InputError, match=r"more than the server could read in .* 96 MiB"):
        convert(text)


@pytest.mark.parametrize(("limit", "value"), [("MEMORY_LIMIT_BYTES", 2**26), ("TIME_LIMIT_S", 0)])
def test_a_file_that_takes_the_child_past_a_limit_is_refused(monkeypatch, limit, value):
    monkeypatch.setattr(converting, limit, value)
    rows = (f"--mode=P --matmul --dt=f32 {n % 20_000}x64:64x64,1.5\n" for n in range(240_000))
    with pytest.raises(InputError, match="more than the server could read"):
        convert("".join(rows))


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (
            "\n\n" + json.dumps(payload(cases=[case_payload(accept=1)])),
            r"line 3.*cases\[0\].accept",
        ),
        ("\n" + json.dumps(payload())[:-5], "not valid JSON.* line 2,"),
        (" and more", "not valid JSON"),
        ("]", "not valid JSON"),
    ],
)
def test_a_fault_after_the_first_value_is_found(tail, message):
    with pytest.raises(InputError, match=message):
        reading(json.dumps(payload()) + tail)


@pytest.mark.parametrize(
    "text",
    ["\xa0" + json.dumps(payload(cases=[])) * 5001, json.dumps([payload(cases=[])] * 5001)],
    ids=["appended", "listed"],
)
def test_a_server_refuses_too_many_runs(text):
    with pytest.raises(InputError, match="5,000 runs"):
        convert(text)


@pytest.mark.parametrize("head", ["N,A (ms)", "kernel,time_ms", "Output template: %prb%,%-time%"])
@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_too_many_lines_are_refused_before_any_is_parsed(head, line_end):
    with pytest.raises(InputError, match="limit of 250,000 lines"):
        reading(line_end.join([head, "1,2,3,4", *["1,2"] * 250_000]))


def test_the_run_too_many_ends_the_reading():
    with pytest.raises(InputError, match="limit of 5,000 runs"):
        reading(json.dumps(payload(cases=[])) * 5001 + json.dumps(payload(arch=1)))


@pytest.mark.parametrize("name", server_refusals.FILES)
def test_every_format_counts_its_cases(name, three_cases_at_most):
    make = server_refusals.FILES[name]

    assert len(cases(make([1, 2, 3]))) == 3
    with pytest.raises(InputError, match="limit of 3 "):
        reading(f"\ufeff{make([1, 2, 3, 4])}".replace("\n", "\r").encode())


@pytest.mark.parametrize(
    "text",
    [
        "".join(
            f"1:SKIPPED (no) __REPRO: --ip --impl=ref --dt=s8 mb{n}\n"
            f"perf,cpu,jit,--mode=P --ip --dt=s8 --max_ms_per_prb={run} mb{n},1,1,1,1,1\n"
            f"--mode=F --dt=s8 --engine=cpu --ip mb{n},1.{run}\n"
            for n in range(3)
            for run in range(3)
        ),
        "Output template: perf,%engine%,%impl%,%name%,%dir%,%desc%,%Gops%,%-time%\n"
        + "".join(f"perf,cpu,jit{i},,FWD,mb{n},1e-0{i},1.{i}\n" for n in range(3) for i in (1, 2)),
        "name,iterations,real_time,cpu_time,time_unit\nall_BigO,,1,1,N\n"
        + "".join(f"{n}{end},2,1,1,ns\n" for n in "abc" for end in ("", "", "_mean", "_stddev")),
        gbench(*({"name": f"{n}{end}"} for n in "abc" for end in ("", "", "_mean", "_stddev"))),
        "n,row_status,timings_min_usecs,rate (GB/s),comments\n"
        + "".join(f"{n},SUCCESS,{run},{run},run {run}\n" for n in range(3) for run in (1, 2)),
        "Benchmark,Device,N,Skipped,GPU Time (sec)\n"
        + "".join(f"a,{device},{n},No,1.{device}\n" for n in range(3) for device in (0, 1)),
        "n,row_status,timings_min_usecs\n1,SUCCESS,1\n2,SKIP,\n3,SUCCESS,1\n"
        "timings_min_usecs,row_status,n\n7,SUCCESS,1\n8,SUCCESS,3\n",
        ",N,A (ms)\n" + "".join(f"{row},{row % 3},1.5\n" for row in range(6)),
    ],
    ids=[
        "benchdnn",
        "benchdnn-csv",
        "gbench-csv",
        "gbench-json",
        "tvm",
        "nvbench",
        "reordered",
        "triton",
    ],
)
def test_a_repetition_does_not_count_as_a_case(text, three_cases_at_most):
    assert {len(each.cases) for each in reading(text).submissions} == {3}


def test_a_users_own_statistic_does_not_count_as_a_case(three_cases_at_most):
    aggregate = {"run_type": "aggregate", "aggregate_name": "p90"}
    runs = [{"name": name, "run_name": name, "run_type": "iteration"} for name in "abc"]
    statistics = [run | aggregate | {"name": f"{run['name']}_p90"} for run in runs]

    assert len(cases(gbench(*runs, *statistics))) == 3
