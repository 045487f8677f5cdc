import pytest

from tests.zoo.compare.sides import FAILS, SKIPPED, run, verdicts
from zoo.compare.comparing import compare
from zoo.compare.model import Difference, Evidence


def metric(name, value):
    return {"metrics": [{"name": name, "value": value}]}


def named(name, cases, **overrides):
    return run(cases, implementation={"name": name}, **overrides)


@pytest.mark.parametrize(
    ("base", "new", "verdict", "exit_status"),
    [
        (1.0, FAILS, "failed", 1),
        (SKIPPED, FAILS, "failed", 1),
        (None, FAILS, "failed", 1),
        (1.0, None, "missing", 1),
        (1.0, SKIPPED, "missing", 1),
        (FAILS, SKIPPED, "missing", 1),
        (1.0, metric("sample_count", 0), "missing", 1),
        (FAILS, FAILS, "same", 0),
        (SKIPPED, SKIPPED, "same", 0),
        (None, 1.0, "new", 0),
        (FAILS, 1.0, "new", 0),
        (0.0, 0.0, "same", 0),
        (0.0, 1.0, "inconclusive", 3),
        (1.0, 0.0, "inconclusive", 3),
        (metric("latency", 1), metric("latency", 1), "same", 0),
        (metric("latency", 1), metric("latency", 3), "inconclusive", 3),
        (metric("latency_ms", 1), metric("latency_us", 1000), "same", 0),
    ],
)
def test_a_case_without_two_good_times(base, new, verdict, exit_status):
    sides = [[run({"other": 1.0} | ({} if told is None else {"a": told}))] for told in (base, new)]
    comparison = compare(*sides)
    assert (verdicts(comparison)["a"], comparison.exit_status) == (verdict, exit_status)


def test_a_time_of_zero_gives_no_ratio():
    assert compare([run({"a": 0.0})], [run({"a": 1.0})]).cases[0].ratio is None


def test_one_failure_among_repetitions_fails_the_case():
    [case] = compare([run({"a": 1.0})], [run({"a": 1.0}), run({"a": FAILS})]).cases
    assert (case.verdict, case.note) == ("failed", "wrong at index 3")


def test_a_run_that_did_not_build_fails():
    overall = {"accept": False, "build_ok": False, "accept_reason": "nvcc: error"}
    assert compare([run({"a": 1.0})], [run({"a": 1.0}, overall=overall)]).exit_status == 1


@pytest.mark.parametrize(
    ("base", "new"), [({"a": 1.0}, {"b": 1.0}), ({}, {"b": 1.0}), ({}, {}), ({"a": FAILS},) * 2]
)
def test_comparing_nothing_is_never_a_pass(base, new):
    comparison = compare([run(base)], [run(new)])
    assert comparison.exit_status != 0
    assert comparison.warnings


def test_a_lower_rate_is_slower_whatever_its_unit():
    base = run({"a": metric("gflops", 1000), "b": metric("gbps", 10)})
    new = run({"a": metric("tflops", 0.5), "b": metric("gbps", 20)})
    found = [(c.name, c.verdict, c.ratio) for c in compare([base], [new]).cases]
    assert found == [("a", "slower", 2.0), ("b", "faster", 0.5)]


def test_cases_come_worst_first():
    base = run(dict.fromkeys(["faster", "same", "slower", "slowest", "failed", "missing"], 1.0))
    new = run({"new": 1, "faster": 0.5, "same": 1, "slower": 2, "slowest": 3, "failed": FAILS})
    names = [case.name for case in compare([base], [new]).cases]
    assert names == ["failed", "slowest", "slower", "missing", "same", "faster", "new"]


def test_a_renamed_case_is_found_by_its_fingerprint_and_an_edited_one_is_not_compared():
    base = run({"old": {"fingerprint": "1"}, "edited": {"fingerprint": "2"}, "plain": 1e-3})
    new = run(
        {name: {"fingerprint": f} for name, f in (("new", "1"), ("edited", "3"), ("plain", "4"))}
    )
    found = sorted((case.name, case.verdict) for case in compare([base], [new]).cases)
    assert found == [("edited", "missing"), ("edited", "new"), ("new", "same"), ("plain", "same")]


def test_names_do_not_matter_and_differences_are_listed():
    base = named("old", {"a": 1.0}, kernel_id="x", environment={"driver": "550", "clock": "1"})
    new = named("new", {"a": 2.0}, kernel_id="y", environment={"driver": "570", "clock": "1"})
    comparison = compare([base], [new])
    assert verdicts(comparison) == {"a": "slower"}
    assert comparison.differences == (
        Difference("implementation", "old", "new"),
        Difference("driver", "550", "570"),
    )


def test_devices_are_matched_by_name_and_never_pooled():
    def side(**times):
        return [run({"a": time}, device={"name": name}) for name, time in times.items()]

    comparison = compare(side(A=1.0, B=5.0, C=1.0), side(B=5.0, A=2.0))
    assert verdicts(comparison) == {"A: a": "slower", "B: a": "same", "C: a": "missing"}


def test_renamed_series_of_one_run_are_paired_in_order():
    def side(turns_id, **times):
        return [named(name, {"a": time}, turns_id=turns_id) for name, time in times.items()]

    comparison = compare(side("t", p=1.0, q=5.0), side("u", r=2.0, s=5.0))
    assert verdicts(comparison) == {"r vs p: a": "slower", "s vs q: a": "same"}
    comparison = compare(side("t", p=1.0), side("t", r=2.0, s=1.0))
    assert verdicts(comparison) == {"r vs p: a": "slower", "s vs p: a": "same"}


def test_repetitions_that_are_named_after_their_files_are_pooled():
    base, new = ([named(f"{side}{i}", {"a": 1.0}) for i in range(3)] for side in ("old", "new"))
    comparison = compare(base, new)
    assert [(case.evidence, case.count) for case in comparison.cases] == [(Evidence.RUNS, 3)]
    assert "repetitions" in comparison.warnings[0]


def test_a_case_that_was_measured_alone_has_no_pairs():
    samples = {"samples": [1e-3] * 20}
    alone = samples | metric("measured_alone", 1)
    base, new = (
        run({"a": samples, "b": samples}, turns_id="t"),
        run({"a": samples, "b": alone}, turns_id="t"),
    )
    assert [case.evidence for case in compare([base], [new]).cases] == ["pairs", "samples"]


@pytest.mark.parametrize(("other", "is_told"), [("one", False), (None, False), ("two", True)])
def test_sides_that_were_checked_against_different_problems_are_told(other, is_told):
    new = run({"a": 1}, **({"problem_hash": other} if other else {}))
    warnings = compare([run({"a": 1}, problem_hash="one")], [new]).warnings
    assert any("different references" in warning for warning in warnings) is is_told


def test_cases_that_both_sides_skipped_are_counted_in_a_warning():
    side = [run({"a": 1.0, "b": SKIPPED})]
    [warning] = compare(side, side).warnings
    assert warning.endswith("both sides skipped them: 1.")
