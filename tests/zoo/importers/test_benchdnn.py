import pytest

from tests.zoo.importers.reading import cases, file_text, metrics, only_case, reading, warnings
from zoo.errors import InputError

PROBLEM = "--mode=P --matmul 8x8:8x8"
CI_HEADER = "Output template: %prb%,%-time%"
RATES = "%-time%,%-Gflops%,%0time%,%0Gflops%"
BUILT_IN = [
    ("perf,%n,%d,%GO,%GF,%-t,%-Gp,%0t,%0Gp", 'perf,"a,b",mb1ic3,1,0,0.25,4,0.5,2'),
    (f"perf,%engine%,%name%,%desc%,%Gops%,%Gfreq%,{RATES}", "perf,cpu,,mb1ic3,1,0,0.25,4,0.5,2"),
    (
        f"perf,%engine%,%impl%,%name%,%prb%,%Gops%,%Gfreq%,{RATES}",
        'perf,cpu,jit,"a,b",--conv mb1n"a,b",1,0,0.25,4,0.5,2',
    ),
    (
        f"perf,%engine%,%impl%,%name%,%prb%,%Gops%,{RATES}",
        "perf,cpu,jit,,--conv mb1,1,0.25,4,0.5,2",
    ),
    (
        f"perf,%engine%,%impl%,%name%,%prb%,%Gops%,%+ctime%,{RATES}",
        'perf,gpu,jit,a,"--conv mb1n""a""",1,9,0.25,4,0.5,2',
    ),
    ("perf,%engine%,%prb%,%-time%,%0time%", "perf,gpu,--graph --case=a.json,0.25,0.5"),
    (
        f"perf,%engine%,%impl%,%name%,%dir%,%attr%,%DESC%,%Gops%,%+ctime%,{RATES}",
        "perf,cpu,jit,,FWD_B,,1,3,224,224,1,9,0.25,4,0.5,2",
    ),
]


@pytest.mark.parametrize(("template", "line"), BUILT_IN)
def test_each_built_in_template_reads_the_same_with_or_without_its_header(template, line):
    case, grepped = only_case(f"Output template: {template}\n{line}\n"), only_case(line)

    assert (case.time_s, metrics(case)["mean_s"]) == (0.00025, 0.0005)
    assert (grepped.id, grepped.time_s) == (case.id, case.time_s)


@pytest.mark.parametrize(
    "text",
    [
        f"{PROBLEM},0.25",
        f"Template entries: %prb%,%-time%,%-Gflops%\nprb,min_time,min_Gflops\n{PROBLEM},0.25,7",
        f"prb,max_ctime,min_time\n{PROBLEM},7,0.25",
        f"Output template: %0time%,%prb%\nnoise, more noise\n0.25,{PROBLEM}",
        f"Output template: %prb%,%-Ktime%\n{PROBLEM},0.00025",
        f"Output template: %prb%;%-time%;\n{PROBLEM};0,25;",
        f"2026-01-05T10:00:00.1234567Z \x1b[32m{PROBLEM}\x1b[0m,0.25",
    ],
)
def test_the_header_says_which_field_is_the_time(text):
    case = only_case(text)

    assert (case.label, case.time_s) == (PROBLEM, 0.00025)


def test_a_third_field_without_a_header_is_not_guessed():
    assert set(metrics(only_case(f"{PROBLEM},0.25,7"))) == {"time_s", "sample_count"}
    assert "no header" in warnings(f"{PROBLEM},0.25,7")


def test_status_lines_and_their_result_lines_are_one_case():
    timed, skipped, failed = cases(file_text("benchdnn.log")).values()

    assert metrics(timed) == {
        "time_s": 0.00025,
        "sample_count": 1,
        "mean_s": 0.0004,
        "flops_per_s": 8e9,
        "create_time_s": 0.0005,
    }
    assert (skipped.status, skipped.accept_reason) == (
        "skipped",
        "SKIPPED: Data type not supported",
    )
    assert (failed.status, failed.time_s) == ("failed", None)
    assert failed.axes == {"driver": "ip", "dt": "s8", "shape": "mb8ic64oc10"}


def test_a_skip_is_one_case_in_the_csv_template_too():
    text = (
        f"perf,engine,dt,desc,min_time\n0:SKIPPED (No f64) __REPRO: {PROBLEM}\nperf,cpu,f64,8,0\n"
    )

    assert only_case(text).accept_reason == "SKIPPED: No f64"


def test_a_time_of_zero_is_a_skip_even_without_its_status_line():
    assert only_case(f"{PROBLEM},0\n").status == "skipped"


def test_appended_runs_become_samples_in_order_to_the_last_digit():
    case = only_case("\n".join(f"{CI_HEADER}\n{PROBLEM},{time}" for time in (3, 1, 1.125)))

    assert (case.samples, case.time_s) == ((0.003, 0.001, 0.001125), 0.001125)


def test_a_problem_is_the_same_across_versions_and_run_settings():
    lines = [
        "--mode=P --matmul --engine=gpu --bia_dt=f32 8x8:8x8,1",
        "--mode=P --max-ms-per-prb=300 --engine=gpu --matmul --bia-dt=f32 8x8:8x8,2",
        "--mode=P --matmul --bia-dt=f32 8x8:8x8,3",
    ]

    assert [case.time_s for case in cases("\n".join(lines)).values()] == [0.0015, 0.003]


def test_a_result_behind_other_text_is_not_dropped_in_silence():
    assert "line 2 was left out" in warnings(f"{PROBLEM},1\njob 7: {PROBLEM},2\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{CI_HEADER}\n{PROBLEM},1,25", "line 2: .*decimal commas"),
        (f"{CI_HEADER},%-ctime%\n{PROBLEM},1", "line 2: has 2 fields"),
        (f"{PROBLEM},-1", "negative"),
        (f"{PROBLEM},1,2,3", "Output template"),
        ("Output template: %prb%,%impl%", "no field of its own for a time"),
        ("0:PASSED __REPRO: --matmul 8x8:8x8\ntests:1 passed:1", "run it with --mode=P"),
    ],
)
def test_a_log_that_cannot_be_read_says_why(text, message):
    with pytest.raises(InputError, match=message):
        reading(text)
