import json
import struct

import pytest

from tests.zoo.importers.reading import cases, file_text, metrics, only_case, reading, warnings
from zoo.errors import InputError
from zoo.importers.reading import read_path
from zoo.results import Status
from zoo.units import Hint

DEVICES = [{"id": 0, "name": "Example GPU"}]
OLD_SUMMARIES = {
    "Number of Samples (Cold)": ("sample_size", 500),
    "Average GPU Time (Cold)": ("duration", 0.0002),
    "GPU Relative Standard Deviation (Cold)": ("percentage", 0.01),
}


def with_lists(max_noise=0.005, summaries=OLD_SUMMARIES):
    state = {
        "description": "Device=0 Elements=2^10",
        "device": 0,
        "max_noise": max_noise,
        "axis_values": [{"name": "Elements", "type": "int64", "value": 1024}],
        "summaries": [
            {"name": name, "values": [{"name": "hint", "value": h}, {"name": "value", "value": v}]}
            for name, (h, v) in summaries.items()
        ],
    }
    return {"devices": DEVICES, "benchmarks": [{"name": "scan", "states": [state]}]}


def with_objects(written):
    state = {
        "device": 0,
        "axis_values": {"Elements": {"type": "int64", "value": written(1024)}},
        "summaries": {
            name: {"hint": {"value": hint}, "value": {"value": written(value)}}
            for name, (hint, value) in OLD_SUMMARIES.items()
        },
    }
    return {"devices": DEVICES, "benchmarks": [{"name": "scan", "states": {"Device=0": state}}]}


def state(device=0, axes=(), extra=(), **tags):
    values = {f"nv/{tag.replace('__', '/')}": value for tag, value in tags.items()}
    return {
        "device": device,
        "axis_values": [dict(zip(("name", "type", "value"), axis, strict=True)) for axis in axes],
        "summaries": [
            *({"tag": tag, "data": [{"name": "value", "value": v}]} for tag, v in values.items()),
            *extra,
        ],
    }


def with_tags(*states, devices=DEVICES):
    return {"devices": devices, "benchmarks": [{"name": "scan", "states": list(states)}]}


@pytest.mark.parametrize("document", [with_lists(), with_objects(lambda v: v), with_objects(str)])
def test_the_three_old_layouts_give_the_same_case(document):
    case = only_case(document)

    assert (case.label, case.axes) == ("scan Elements=1024", {"Elements": 1024})
    assert metrics(case) == {"time_s": 0.0002, "sample_count": 500, "noise": 0.01}


def test_the_first_files_wrote_percent():
    assert only_case(with_lists(max_noise=0.5)).noise == pytest.approx(0.0001)


def test_the_device_that_was_used_is_described():
    [submission] = reading(file_text("nvbench.json")).submissions

    assert (submission.kernel_id, submission.arch) == ("scan_bench", "sm_90")
    assert (submission.device.name, submission.device.peak_bytes_per_s) == ("Example GPU", 1e12)
    assert submission.device.properties["number_of_sms"] == 4
    assert "someone" not in repr(submission)


def test_summaries_keep_their_hints():
    case = cases(file_text("nvbench.json"))["scan T=F32 Elements=1024"]

    assert {m.name: (m.value, m.hint) for m in case.metrics} == {
        "time_s": (0.0002, Hint.DURATION),
        "sample_count": (500, Hint.SAMPLE_SIZE),
        "noise": (0.01, Hint.PERCENTAGE),
        "bytes_per_s": (40960000, Hint.BYTE_RATE),
        "nv/cold/time/cpu/mean": (0.00021, Hint.DURATION),
        "nv/cold/time/gpu/stdev/absolute": (2e-06, Hint.DURATION),
    }


def test_an_exception_is_a_failure_and_not_a_skip():
    found = cases(file_text("nvbench.json"))

    assert [case.status for case in found.values()] == ["unchecked", "skipped", "failed"]
    assert found["scan T=F64"].accept_reason == "Too wide."
    assert found["scan"].error == "Unexpected error: bad allocation"


@pytest.mark.parametrize("noise", ["inf", None])
def test_unknown_noise_is_not_zero(noise):
    timed = state(cold__time__gpu__mean="0.5", cold__time__gpu__stdev__relative=noise)

    assert only_case(with_tags(timed)).noise is None


def test_a_state_whose_samples_were_all_discarded_has_no_time():
    case = only_case(with_tags(state(cold__sample_size="0", cold__walltime="15.2")))

    assert (case.status, case.time_s) == (Status.SKIPPED, None)


def test_a_benchmark_for_the_cpu_alone_is_timed_by_the_cpu():
    timed = state(device=None, cpu_only__time__cpu__mean="0.25", cpu_only__sample_size="12")

    assert metrics(only_case(with_tags(timed, devices=None))) == {
        "time_s": 0.25,
        "sample_count": 12,
    }


def test_each_device_gets_a_submission_with_the_same_case_ids():
    axes = [("A", "int64", "1"), ("B", "string", "x")]
    document = with_tags(
        state(0, axes, cold__time__gpu__mean="1"),
        state(1, axes[::-1], cold__time__gpu__mean="2"),
        devices=[*DEVICES, {"id": 1, "name": "Other GPU"}],
    )

    first, second = reading(document).submissions

    assert (first.device.name, second.device.name) == ("Example GPU", "Other GPU")
    assert first.cases[0].id == second.cases[0].id
    renamed = reading(document, device="Mine")
    assert [s.device.name for s in renamed.submissions] == ["Example GPU", "Other GPU"]
    assert "several devices" in renamed.warnings[0]


def test_values_that_a_state_s_name_rounds_alike_stay_apart():
    values = [("float64", "0.1234561"), ("float64", "0.1234562")]
    values += [
        ("int64", str(2**62)),
        ("int64", str(2**62 + 1)),
        ("string", "1.10"),
        ("string", "1.1"),
    ]
    states = [state(0, [("X", *value)], cold__time__gpu__mean="1") for value in values]

    assert len(cases(with_tags(*states))) == 6


def test_a_state_that_ran_twice_is_one_case():
    case = only_case(with_tags(*(state(cold__time__gpu__mean=time) for time in ("1", "3"))))

    assert (case.time_s, case.samples) == (2, (1, 3))


def test_a_list_of_benchmarks_is_no_result():
    with pytest.raises(InputError, match="holds no results"):
        reading({"benchmarks": [{"name": "scan", "axes": None}]})


def with_side_file(name, size=3):
    data = [{"name": "filename", "value": name}, {"name": "size", "value": str(size)}]
    summary = {"tag": "nv/json/bin:nv/cold/sample_times", "data": data}
    return with_tags(state(extra=[summary], cold__time__gpu__mean="0.5"))


def read_with_samples(folder, written, stored, samples=(0.25, 0.5, 0.75)):
    (folder / "results").mkdir(exist_ok=True)
    (folder / stored).parent.mkdir(exist_ok=True)
    (folder / stored).write_bytes(struct.pack(f"<{len(samples)}f", *samples))
    (folder / "results/run.json").write_text(json.dumps(with_side_file(written, len(samples))))
    found = read_path(folder / "results/run.json")
    return found.submissions[0].cases[0].samples, "\n".join(found.warnings)


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("run.json-bin/0.bin", "results/run.json-bin/0.bin"),
        ("/elsewhere/first.json-bin/0.bin", "results/first.json-bin/0.bin"),
        ("out\\first.json-bin\\0.bin", "results/run.json-bin/0.bin"),
    ],
)
def test_samples_are_found_beside_a_file_that_was_moved_or_renamed(tmp_path, written, stored):
    assert read_with_samples(tmp_path, written, stored) == ((0.25, 0.5, 0.75), "")


@pytest.mark.parametrize("written", ["../0.bin", "{folder}/0.bin", "link/0.bin", "a\0/0.bin"])
def test_a_side_file_s_name_cannot_leave_the_folder(tmp_path, written):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/link").symlink_to(tmp_path)

    samples, warning = read_with_samples(tmp_path, written.format(folder=tmp_path), "0.bin")

    assert samples == ()
    assert "not found" in warning


def test_another_run_s_samples_are_left_out(tmp_path):
    samples, warning = read_with_samples(tmp_path, "0.bin", "results/0.bin", (1.0, 2.0, 3.0))

    assert samples == ()
    assert "does not hold this run's samples" in warning


def test_many_samples_are_thinned_with_a_warning(tmp_path):
    samples, warning = read_with_samples(tmp_path, "0.bin", "results/0.bin", [0.5] * 50_000)

    assert len(samples) == 10_000
    assert "evenly spaced" in warning


def test_bytes_alone_open_no_side_file(tmp_path, monkeypatch):
    (tmp_path / "0.bin").write_bytes(struct.pack("<3f", 0.25, 0.5, 0.75))
    monkeypatch.chdir(tmp_path)

    assert only_case(with_side_file("0.bin")).samples == ()
    assert "only the import_results command" in warnings(with_side_file("0.bin"))


def test_a_run_for_a_profiler_is_no_measurement():
    assert "ran with --profile" in warnings(with_lists() | {"meta": {"argv": ["a", "--profile"]}})
