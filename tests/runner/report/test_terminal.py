import re
from dataclasses import replace

import pytest

from runner.devices.discovery import find_devices
from runner.plan import RunOutcome
from runner.report import terminal
from runner.report.model import CaseReport, Report, reports_of
from tests.payloads import case_payload, submission
from tests.runner.toy import case_entry
from zoo.catalog import load_kernel
from zoo.results import Status


def report(times_s, baseline_s=1.0, noise=None, **more):
    """No time is a failure."""
    cases = [
        CaseReport(
            case=f"case{number}",
            status=Status.PASSED if time_s else Status.FAILED,
            reason="ok" if time_s else "wrong output",
            error=None if time_s else "y[0] is 1.0",
            time_s=time_s,
            baseline_time_s=baseline_s,
            noise=noise,
        )
        for number, time_s in enumerate(times_s)
    ]
    given = {"implementation": "mine", "failure": "" if all(times_s) else "wrong output"} | more
    return Report(kernel="saxpy", cases=cases, **given)


def listed(text):
    return [line.split()[0] for line in text.splitlines() if re.match(r"case\d", line)]


def test_ten_cases_are_shown_failed_first_then_furthest_behind_the_baseline():
    reports = [
        report([1.0] * 12, implementation="plain", is_baseline=True),
        report([0.1, 0.2, 3, 4, 5, None, 6, 7, 8, 9, 0.3, 2]),
    ]
    short = terminal.one_kernel(reports, terminal.MOST_CASES)
    assert listed(short) == [f"case{n}" for n in (5, 9, 8, 7, 6, 4, 3, 2, 11, 10)]
    assert "worst 10 of 12 cases. --verbose prints all." in short
    assert short.splitlines()[-1].split() == ["mine", "11", "1", "0"]
    whole = terminal.one_kernel(reports, None)
    assert (listed(whole), "--verbose" in whole) == ([f"case{n}" for n in range(12)], False)


def test_the_summary_is_last_and_has_three_digits():
    baseline = report([285.873e-6], 285.873e-6, implementation="plain", is_baseline=True)
    text = terminal.one_kernel([baseline, report([2.31649e-6], 285.873e-6)], terminal.MOST_CASES)
    assert [line.split()[4:] for line in text.splitlines()[-2:]] == [
        ["2.32", "µs", "123x"],
        ["286", "µs", "baseline"],
    ]


@pytest.mark.parametrize(
    ("speedup", "noise", "factor", "is_over"),
    [(1.04, 0.01, 1, False), (1.05, 0.01, 1, True), (1.1, 0.1, 1, False), (2.09, 0.01, 2, False)],
)
def test_a_gain_counts_beyond_the_noise_and_the_luck_of_a_process(speedup, noise, factor, is_over):
    totals = terminal.many_kernels("", [report([1 / speedup], noise=noise)], 1).splitlines()[-1]
    assert re.findall(r"(\d) of 1", totals)[factor] == str(int(is_over))


@pytest.mark.parametrize("is_here", [True, False])
def test_a_traced_kernel_is_scored_by_its_calls_and_estimates_its_model(toy, is_here):
    toy.set_cases(
        case_entry("short", 8, calls=100, share=0.005), case_entry("long", 9, calls=1, share=0.5)
    )
    [device] = find_devices("cpu")
    kernel = load_kernel(toy.folder)
    kernel = replace(
        kernel, set_name="tiny", traced_device=device.model.name if is_here else "H100"
    )
    runs = [
        submission(
            implementation={"name": name},
            cases=[
                case_payload(case.name, time_s, fingerprint=case.fingerprint)
                for case, time_s in zip(kernel.cases, times_s, strict=True)
            ],
        )
        for name, times_s in {"plain": (1e-6, 10e-3), "mine": (2e-6, 5e-3)}.items()
    ]
    reports = reports_of(kernel, RunOutcome(device=device, submissions=runs))
    assert (reports[1].time_s, reports[1].speedup) == pytest.approx((5.2e-3, 10.1 / 5.2))
    assert "time of all calls" in terminal.one_kernel(reports, None)
    text = " ".join(terminal.whole_model([kernel], reports).split())
    assert ("mine 1.33x" in text, "traced on H100" in text) == (is_here, not is_here)
