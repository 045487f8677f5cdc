"""What holds for every format: names, flags, repeats, limits and our own documents."""

import json
from datetime import UTC, datetime

import pytest

from tests.payloads import case_payload, payload, submission
from tests.zoo.importers.reading import (
    FILES,
    cases,
    file_text,
    gbench,
    only_case,
    reading,
    warnings,
)
from zoo import documents
from zoo.errors import InputError
from zoo.importers.options import Options
from zoo.importers.reading import JSON_FORMATS, TEXT_FORMATS, WHOLE_JSON_FORMATS, read_path
from zoo.text import MAX_INPUT_BYTES

FORMATS = {
    "benchdnn.log": "benchdnn",
    "gbench.csv": "gbench-csv",
    "gbench.json": "gbench-json",
    "nvbench.csv": "nvbench-csv",
    "nvbench.json": "nvbench-json",
    "pytest.json": "pytest-benchmark-json",
    "triton.csv": "triton-csv",
    "tvm.csv": "tvm-tsv",
    "ncu_details.csv": "ncu-csv",
    "ncu_raw.csv": "ncu-csv",
    "nsys.csv": "nsys-csv",
    "cutlass.csv": "cutlass-csv",
    "traces.jsonl": "trace-jsonl",
    "kernelbench.json": "kernelbench-json",
    "data.js": "github-action-benchmark",
    "table.csv": "table",
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_is_told_by_content_and_its_documents_read_back(name):
    found = reading(file_text(name), "misleading.json")

    again = reading("\n".join(map(documents.dumps, found.submissions)))

    assert (found.format, again.format) == (FORMATS[name], "kernel-zoo")
    assert again.submissions == found.submissions


@pytest.mark.parametrize("name", FORMATS)
def test_the_same_file_later_and_elsewhere_is_the_same_submission(name, tmp_path):
    (tmp_path / name).write_bytes((FILES / name).read_bytes())

    first, later = read_path(FILES / name), read_path(tmp_path / name)
    other = read_path(FILES / name, Options(ran_at=datetime(2020, 1, 1, tzinfo=UTC)))

    digests = [documents.digest(found.submissions[0]) for found in (first, later, other)]
    assert digests[0] == digests[1] != digests[2]


def test_the_stem_stands_in_for_names_that_the_file_lacks():
    [found] = reading(gbench(executable="./a.out"), "C:\\runs\\my run (2).json").submissions
    [unnamed] = reading(gbench(), "").submissions

    assert (found.kernel_id, found.implementation.name) == ("my_run_2", "my run (2)")
    assert found.device.name == "unknown"
    assert unnamed.kernel_id == unnamed.implementation.name == "google-benchmark"


@pytest.mark.parametrize("content", [gbench(), payload()])
def test_flags_replace_what_the_file_says(content):
    flags = {"kernel": "a/b", "implementation": "i", "device": "d", "commit": "c", "branch": "b"}

    [found] = reading(content, timing="t", **flags).submissions

    assert (found.kernel_id, found.implementation.name, found.device.name) == ("a/b", "i", "d")
    assert (found.commit.id, found.commit.branch, found.timing) == ("c", "b", "t")


def test_a_flag_that_has_no_effect_is_told():
    assert "--metric was not used" in warnings(gbench(), metric="GB/s")


@pytest.mark.parametrize(
    "text", ["2026-01-05T09:00:00Z", "2026-01-05 09:00", "2026-01-05T10:00 01:00"]
)
def test_a_time_flag_means_the_same_on_every_machine(text):
    assert Options.parse(ran_at=text).ran_at == datetime(2026, 1, 5, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ran_at", "monday"),
        ("ran_at", "9999-01-01"),
        ("kernel", "a/.."),
        ("kernel", "a b"),
        ("device", "\0"),
    ],
)
def test_a_bad_flag_is_named(name, text):
    with pytest.raises(InputError) as raised:
        Options.parse(**{name: text})

    assert [problem.path for problem in raised.value.problems] == [name]


def test_names_that_look_alike_get_short_distinct_ids_of_their_own():
    names = [
        "BM_a/1",
        "BM_a_1",
        "BM_a:1",
        "..",
        "名前",
        "名",
        *("x" * 900 + n + "x" * 900 for n in "12"),
    ]
    names.append(only_case(gbench({"name": "BM_a/1"})).id)

    ids = [case.id for case in cases(gbench(*({"name": name} for name in names))).values()]

    assert len(set(ids)) == len(names)
    assert max(map(len, ids)) < 80
    assert ids == [only_case(gbench({"name": name})).id for name in names]


def test_case_ids_never_change():
    """Stored histories hang on them."""
    ids = [reading(file_text(name)).submissions[0].cases[0].id for name in FORMATS]

    assert ids == [
        "ip.mb8ic64oc10n_net_fc1-65f22c8a03a7",
        "BM_copy_pair_int_int_64-612ca0d69de1",
        "BM_copy_64_rows_8_manual_time-b0da843c47f7",
        "scan.elements-1024.t-F32-dd13700130ff",
        "scan.elements-1024.t-F32-dd13700130ff",
        "test_sort_100-2e9e538a6568",
        "m-4096.n-256-99d320a0e368",
        "dtype-int8.input_shape-1_8_8.vectors-16-7fd320222ffe",
        "scale_float_int.block_size-256x1x1.grid_size-64x2x1-370c3e5762fc",
        "scale_float_int.block_size-256x1x1.grid_size-64x2x1-370c3e5762fc",
        "scale_float_int.blockxyz-256x1x1.gridxyz-64x2x1-b3cca2642701",
        "gemm.a-f32_column.alpha-1.b-f32..0.c-f32_column.k-64.m-512.n-256-b8dd62d47682",
        "aaaa-1",
        "1",
        "sort_1024-55e6492ebeee",
        "dtype-fp16.n-1024-718c47ad899c",
    ]


@pytest.mark.parametrize(
    "join",
    [
        lambda both: "\r\n\r\n".join(map(json.dumps, both)),
        lambda both: "".join(json.dumps(document, indent=2) for document in both),
        json.dumps,
    ],
)
def test_our_own_documents_pass_unchanged(join):
    found = reading(join([payload(), payload(arch="sm_80")]))

    assert found.submissions == (submission(), submission(arch="sm_80"))


def test_a_tool_s_files_appended_to_each_other_are_several_runs():
    text = "\n".join(json.dumps(gbench({"real_time": time})) for time in (1, 2))

    assert [s.cases[0].time_s for s in reading(text).submissions] == [1e-6, 2e-6]


def test_a_bad_document_is_named_by_file_line_and_path(tmp_path):
    lines = [payload(), payload(cases=[case_payload(time_s=float("nan"))])]
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, lines)))

    with pytest.raises(InputError, match=r"runs.jsonl: line 2: cases\[0\].metrics\[0\].value"):
        read_path(tmp_path / "runs.jsonl")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "is empty"),
        ("Dear reader,\nthis is a letter.\n", "not recognised"),
        ({"some": "json"}, "not recognised"),
        ({"context": {}, "benchmarks": []}, "holds no results"),
        ("N,A (ms)\n", "not recognised"),
        (json.dumps(gbench())[:-9], "ends too soon"),
        ("starting\n" + json.dumps(gbench()), "text before its JSON"),
        ("# Benchmark Results\n", "--json"),
        ("Benchmark   Time   CPU\n", "--benchmark_out"),
        (gbench(date="2999-01-01T00:00:00Z"), "more than a day ahead"),
        (gbench({"name": "a\0b"}), "NUL"),
    ],
)
def test_a_file_that_cannot_be_imported_says_why(content, message):
    with pytest.raises(InputError, match=message):
        reading(content)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b" " * (MAX_INPUT_BYTES + 1), "32 MiB"),
        (lambda: gbench(*({"name": f"BM_{n}"} for n in range(20_001))), "20,000 cases"),
        (lambda: "N,A (ms)\n" + "".join(f"{n},1.5\n" for n in range(20_001)), "20,000 cases"),
        (lambda: "N,time_ms\n" + "".join(f"{n},1.5\n" for n in range(20_001)), "20,000 cases"),
        (lambda: "[" * 100_000, "nested"),
    ],
)
def test_input_past_a_limit_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        reading(make())


def test_warnings_are_bounded():
    found = reading("N,A (ms)\n8,1\n" + "note\n" * 100)

    assert (len(found.warnings), found.warnings[-1]) == (21, "more warnings were left out")


def test_on_disk_the_limit_on_size_holds_for_each_of_our_documents(tmp_path):
    line = json.dumps(payload(environment={"log": "x" * (MAX_INPUT_BYTES // 2)}))
    (tmp_path / "long.jsonl").write_text(f"{line}\n\n{line}\n")
    (tmp_path / "wide.jsonl").write_text(f"{line}\n{line}{line}\n")

    assert len(read_path(tmp_path / "long.jsonl").submissions) == 2
    with pytest.raises(InputError, match="line 2: is larger than the limit"):
        read_path(tmp_path / "wide.jsonl")


LOG = '[12:00] building {kernel}\n{"level": "info", "kernel_id": "saxpy"}\n{"open": \n50%, done\n'


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("prefix", ["", "2026-01-05T09:00:00Z result: "])
def test_log_lines_round_our_documents_are_passed_over(indent, prefix):
    first, second = (json.dumps(payload(arch=arch), indent=indent) for arch in "ab")

    found = reading(f"{LOG}{prefix}{first}\n{LOG}{prefix}{second}\n{LOG}")

    assert found.submissions == (submission(arch="a"), submission(arch="b"))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("damage", [lambda text: text[:-9], lambda text: text.replace(",", "", 1)])
def test_a_broken_document_in_a_log_is_not_passed_over(indent, damage):
    text = json.dumps(payload(), indent=indent)

    with pytest.raises(InputError, match="not valid JSON"):
        reading(f"{LOG}{text}\n{damage(text)}\n{LOG}")


def test_output_that_was_cut_off_as_a_document_began_is_refused():
    with pytest.raises(InputError, match="ends too soon"):
        reading(f'{json.dumps(payload())}\n{LOG}{{"arch": "sm')


def test_the_manual_lists_every_format():
    manual = (FILES.parents[3] / "docs/importing.md").read_text()
    formats = (*JSON_FORMATS, *WHOLE_JSON_FORMATS, *TEXT_FORMATS)

    assert [each.NAME for each in formats if f"`{each.NAME}`" not in manual] == []
    assert {each.NAME for each in formats} == set(FORMATS.values())
