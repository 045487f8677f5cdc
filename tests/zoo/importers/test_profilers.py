"""Nsight Compute, Nsight Systems and the CUTLASS profiler."""

import pytest

from tests.zoo.importers.reading import cases, file_text, metrics, only_case, reading, warnings
from zoo.errors import InputError

DETAILS = '"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n'


@pytest.mark.parametrize("name", ["ncu_details.csv", "ncu_raw.csv"])
def test_ncu_s_launches_of_one_kernel_and_grid_are_samples(name):
    [submission] = reading(file_text(name)).submissions

    large, small = submission.cases
    assert large.label == "scale(float *, int) Grid Size=64x2x1 Block Size=256x1x1"
    assert large.samples == pytest.approx((990.5e-6, 1010e-6))
    assert (small.time_s, submission.arch) == (pytest.approx(4.25e-6), "sm_86")


def test_only_the_raw_page_names_the_device_and_the_profilers_share_no_board():
    names = ("ncu_details.csv", "ncu_raw.csv", "nsys.csv")
    details, raw, nsys = (reading(file_text(name)).submissions[0] for name in names)

    assert (details.device.name, raw.device.name) == ("unknown", "Example GPU")
    assert details.timing == raw.timing != nsys.timing
    assert metrics(details.cases[0])["occupancy"] == 0.75


def test_ncu_s_table_may_follow_a_long_log_and_part_its_thousands():
    log = '==PROF== Profiling "a" - 0: 0%....100% - 1 pass\n' * 300
    text = f'{log}{DETAILS}"0","a","gpu__time_duration.sum","nsecond","12,345"\n'

    assert only_case(text).time_s == pytest.approx(12.345e-6)
    assert only_case(text.replace("12,345", "12.345")) == only_case(text)


def test_an_old_raw_page_of_many_columns_without_a_grid():
    others = [f"sm__counter_{n:050}" for n in range(2000)]
    rows = [
        ["ID", "Kernel Name", "launch__grid_size", "gpu__time_duration.sum", *others],
        ["", "", "", "nsecond"],
        ["0", "a", '"1,024"', "2500", *"1" * 2000],
    ]

    case = only_case("".join(",".join(row) + "\n" for row in rows))

    assert (case.label, case.time_s) == ("a Grid Size=1024", pytest.approx(2.5e-6))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{DETAILS}"0","a","Elapsed Cycles","cycle","5"\n', "add gpu__time_duration.sum"),
        (f'{DETAILS}"0","a","Duration","cycle","5"\n', "no unit of time"),
        ("==PROF== Connected\n    Section: GPU Speed Of Light\n", "run ncu with --csv"),
        (" Time (%)  Total Time (ns)  Instances  Name\n 100.0  1,200  2  a\n", "--format csv"),
    ],
)
def test_a_profile_that_cannot_be_read_says_what_to_run(text, message):
    with pytest.raises(InputError, match=message):
        reading(text)


def test_nsys_is_timed_by_its_median():
    case = cases(file_text("nsys.csv"))["scale(float *, int) GridXYZ=64x2x1 BlockXYZ=256x1x1"]

    assert (case.time_s, case.noise) == pytest.approx((18.5e-6, 0.25))
    assert metrics(case)["sample_count"] == 20


@pytest.mark.parametrize(
    "text",
    [
        "Time(%),Total Time (ns),Instances,Average,Minimum,Maximum,Name\n100,6000,2,3000,1,9,a\n",
        "Time (%),Total Time (us),Instances,Avg (us),Name\n100,6,2,3,a\n",
        "Time (%),Total Time (ns),Instances,Name\n100,6000,2,a\n",
    ],
)
def test_nsys_without_a_median_is_timed_by_its_mean(text):
    assert only_case(text).time_s == pytest.approx(3e-6)


def test_of_all_that_nsys_stats_prints_the_kernels_are_read():
    text = (
        "Processing [a.sqlite] with [cuda_api_sum.py]...\n"
        "Time (%),Total Time (ns),Num Calls,Avg (ns),Med (ns),Name\n100,9,1,9,9,cudaMalloc\n\n"
        f"Processing [a.sqlite] with [cuda_gpu_kern_gb_sum.py]...\n{file_text('nsys.csv')}\n"
        "Total (MB),Count,Avg (MB),Med (MB),Operation\n4.0,1,4.0,4.0,[CUDA memset]\n"
    )

    assert cases(text) == cases(file_text("nsys.csv"))
    assert warnings(text) == "only the summary of kernels was read, and none of the others"


def test_cutlass_s_operations_are_rivals_on_its_problems():
    plain, wrong, split = reading(file_text("cutlass.csv")).submissions

    timed, unsupported = plain.cases
    assert split.implementation.name == "cutlass_simt_sgemm_128x128 split_k_slices=2"
    assert timed.id == wrong.cases[0].id == split.cases[0].id
    assert list(timed.axes) == ["m", "n", "k", "A", "B", "C", "alpha", "beta", "batch_count"]
    assert (timed.time_s, timed.rate.value) == pytest.approx((12.5e-6, 1363.15e9))
    assert metrics(timed)["bytes_per_s"] == pytest.approx(720896 / 12.5e-6, rel=1e-5)
    statuses = [case.status for case in (timed, unsupported, *wrong.cases, *split.cases)]
    assert statuses == ["passed", "skipped", "failed", "unchecked"]


def test_cutlass_s_table_may_end_its_console_output():
    log = "  Arguments: --m=512 --n=256,512\n  --alpha=1 --beta=0,1\n" * 200 + "CSV Results:\n\n"

    assert len(reading(log + file_text("cutlass.csv")).submissions) == 3


def test_nsys_s_window_writes_a_unit_in_each_cell():
    found = cases(
        "Time,Total Time,Instances,Avg,Med,StdDev,Name\n"
        "99.0%,1.200 s,100,12.000 ms,11.500 ms,600.000 μs,a\n"
        "1.0%,9.000 μs,10,900 ns,850 ns,9 ns,b\n"
    )

    assert (found["a"].time_s, found["a"].noise) == pytest.approx((11.5e-3, 0.05))
    assert found["b"].time_s == pytest.approx(850e-9)


def test_a_file_cut_inside_a_kernel_s_name_makes_no_case_of_the_stump():
    text = 'Time (%),Total Time (ns),Instances,Name\n100,6000,2,"scale(float *, int)"'

    assert list(cases(text)) == ["scale(float *, int)"]
    with pytest.raises(InputError, match="line 2: ends inside quotes"):
        reading(text[:-5])
