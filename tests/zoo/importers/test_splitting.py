"""Rivals in one file, and the hints that lead to the flags."""

import pytest

from tests.zoo.importers.reading import file_text, gbench, reading
from zoo import documents
from zoo.errors import InputError

RIVALS = ("cub", "thrust", "mine")


def nvbench(*names):
    rows = (f"{name},0,GPU,{size},No,1e-05\n" for name in names for size in (8, 16))
    return "Benchmark,Device,Device Name,N,Skipped,GPU Time (sec)\n" + "".join(rows)


def entries(content, **options):
    found = reading(content, "run.txt", **options).submissions
    return {(s.kernel_id, s.implementation.name): [c.label for c in s.cases] for s in found}


def hints(content, **options):
    return "\n".join(reading(content, **options).hints)


def test_benchmarks_become_implementations_whether_in_one_file_or_in_one_each():
    together = reading(nvbench(*RIVALS), implementation_from="benchmark").submissions
    apart = [reading(nvbench(n), implementation_from="Benchmark").submissions[0] for n in RIVALS]

    assert [s.implementation.name for s in (*together, *apart)] == [*RIVALS, *RIVALS]
    assert len({tuple(case.id for case in s.cases) for s in (*together, *apart)}) == 1
    assert [case.label for case in together[0].cases] == ["N=8", "N=16"]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (nvbench("a"), {"kernel_from": "benchmark"}, {("a", "run"): ["N=8", "N=16"]}),
        (
            nvbench("a"),
            {"kernel_from": "benchmark", "kernel": "k", "implementation_from": "n"},
            {("k/a", "N=8"): ["case"], ("k/a", "N=16"): ["case"]},
        ),
        (
            gbench({"name": "BM_a/8/tile:2"}, {"name": "BM_b/8/tile:4"}),
            {"implementation_from": "benchmark,tile", "implementation": "v2"},
            {("run", "v2/BM_a/tile=2"): ["arg0=8"], ("run", "v2/BM_b/tile=4"): ["arg0=8"]},
        ),
        (
            "dtype,N,A (ms),B (ms)\nfp16,8,1,2\n",
            {"implementation_from": "dtype"},
            {("run", "A/fp16"): ["N=8"], ("run", "B/fp16"): ["N=8"]},
        ),
        (
            "kernel,tile,N,time_ms\ngelu,wide,8,1\n",
            {"implementation_from": "tile"},
            {("gelu", "wide"): ["N=8"]},
        ),
        (
            "--mode=P --matmul --dt=f16 8x8:8x8,1.5\n",
            {"kernel_from": "driver"},
            {("matmul", "run"): ["dt=f16 shape=8x8:8x8"]},
        ),
        (
            file_text("nsys.csv"),
            {"implementation_from": "Name,GridXYZ,BlockXYZ"},
            {
                ("run", "scale(float *, int)/64x2x1/256x1x1"): ["case"],
                ("run", "fill(float *)/8x1x1/256x1x1"): ["case"],
            },
        ),
        (
            documents.dumps(reading(nvbench("a"), "old.csv").submissions[0]),
            {"implementation_from": "benchmark"},
            {("old", "a"): ["N=8", "N=16"]},
        ),
    ],
)
def test_any_format_splits_by_benchmark_axis_or_column(content, options, expected):
    assert entries(content, **options) == expected


@pytest.mark.parametrize(
    ("content", "part", "message"),
    [
        (
            nvbench("a"),
            "size",
            '--kernel-from names "size", but the cases are named by benchmark, N',
        ),
        (gbench({"name": "a/8"}, {"name": "a/8/real_time"}), "benchmark", "would become one case"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(content, part, message):
    with pytest.raises(InputError, match=message):
        reading(content, kernel_from=part)


@pytest.mark.parametrize(
    ("content", "options", "hint"),
    [
        (nvbench(*RIVALS), {}, "cub, thrust, mine may be rivals"),
        (nvbench("cub"), {"implementation": "cub"}, "--implementation-from benchmark so that"),
        ("algo,N,ms\nx,8,1\ny,8,2\n", {"columns": "axis=algo"}, "--implementation-from algo"),
        ("My Step,ms\nnaive,9\ntiled,2\n", {}, "--implementation-from 'My Step'"),
        ("name,ms\nnaive,9\ntiled,2\n", {}, "--implementation-from benchmark"),
        (gbench(), {}, "to make its runs one history, pass --implementation"),
    ],
)
def test_an_import_that_would_gain_by_a_flag_suggests_it(content, options, hint):
    assert hint in hints(content, **options)


def test_an_import_that_would_not_suggests_nothing():
    assert not hints(nvbench(*RIVALS), implementation_from="benchmark")
    assert not hints(nvbench("scan"), implementation="mine")
    assert not hints(file_text("nsys.csv"), implementation="mine")
    assert not hints(file_text("triton.csv"))


def test_a_table_whose_kernel_is_its_file_name_is_told_how_to_build_a_history():
    table = "backend,N,time_ms\na,8,1.5\nb,8,2.5\n"
    assert "pass --kernel, the same each time" in hints(table)
    assert not hints(table, kernel="scan")
