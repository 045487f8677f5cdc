import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.gating import fewest_pairs, pairs_wanted, suspects
from runner.report.files import to_json, to_markdown
from tests.conftest import ROOT
from tests.zoo.compare.sides import noisy, run, verdicts
from zoo.compare import wording
from zoo.compare.comparing import compare, compare_matches
from zoo.compare.model import Evidence, Match, Rule, Run

SIDES = {
    Evidence.PAIRS: lambda level, seed: [run({"a": noisy(level, 0.1, 30, seed)}, turns_id="t")],
    Evidence.RUNS: lambda level, seed: [run({"a": t}) for t in noisy(level, 0.1, 2, seed)],
    Evidence.SAMPLES: lambda level, seed: [run({"a": noisy(level, 0.1, 3, seed)})],
    Evidence.SINGLE: lambda level, seed: [run({"a": level})],
}


def paired(base, new, name="a"):
    sides = [(Run(float(np.median(s)), samples=tuple(s), turns_id="t"),) for s in (base, new)]
    return Match(name, *sides)


def repeated(base, new, name="a"):
    return Match(name, tuple(map(Run, base)), tuple(map(Run, new)))


@pytest.mark.parametrize("evidence", SIDES)
def test_at_each_level_of_evidence_a_doubling_fails_and_a_copy_passes(evidence):
    base, slow = SIDES[evidence](1.0, 1), SIDES[evidence](2.0, 2)
    [case] = compare(base, slow).cases
    assert (case.verdict, case.evidence) == ("slower", evidence)
    assert [compare(*sides).exit_status for sides in ((base, slow), (base, base))] == [1, 0]
    assert verdicts(compare(slow, base)) == {"a": "faster"}


def test_pairs_see_through_drift_that_hides_a_slowdown_from_samples():
    drift = np.array(noisy(1.0, 0.3, seed=1))
    base, new = (drift * noisy(1.0, seed=2)).tolist(), (drift * noisy(1.05, seed=3)).tolist()
    [case] = compare([run({"a": base}, turns_id="t")], [run({"a": new}, turns_id="t")]).cases
    assert (case.verdict, case.ratio) == ("slower", pytest.approx(1.05, abs=0.005))
    assert case.detectable == pytest.approx(0.025)
    [case] = compare([run({"a": base}, turns_id="t")], [run({"a": new}, turns_id="u")]).cases
    assert case.evidence is Evidence.SAMPLES
    assert case.verdict != "slower"


def test_the_mood_of_one_run_is_not_blamed_however_many_samples_show_it():
    base, new = run({"a": noisy(1.0, count=2000)}), run({"a": noisy(1.05, count=2000, seed=1)})
    assert verdicts(compare([base], [new])) == {"a": "same"}


def test_several_quiet_runs_a_side_show_five_percent_despite_a_disturbed_one():
    match = repeated([*noisy(1.0, 0.005, 4), 4.0], noisy(1.05, 0.005, 5, seed=1))
    assert verdicts(compare_matches([match])) == {"a": "slower"}


def test_a_second_run_loses_nothing_that_a_single_run_finds():
    matches = [repeated([1.0, 1.02], [1.2, 1.22], str(number)) for number in range(500)]
    assert compare_matches(matches).counts == {"slower": 500}


@pytest.mark.parametrize(
    ("spread", "ratio", "verdict"), [(0.005, 1.05, "slower"), (0.1, 1.15, "inconclusive")]
)
def test_the_history_tells_what_single_runs_mean(spread, ratio, verdict):
    history = {"a": noisy(1.0, spread, 12)}
    [case] = compare([run({"a": 1.0})], [run({"a": ratio})], history=history).cases
    assert (case.evidence, case.verdict) == (Evidence.HISTORY, verdict)


@pytest.mark.parametrize(("time", "verdict"), [(0.109, "same"), (0.11, "slower"), (0.09, "faster")])
def test_a_single_time_is_judged_by_a_threshold_and_the_report_says_so(time, verdict):
    comparison = compare([run({"a": 0.1})], [run({"a": time})])
    assert verdicts(comparison) == {"a": verdict}
    assert "plain threshold of 10%" in wording.method(comparison)[0]


@pytest.mark.parametrize(("make", "count"), [(paired, 40), (repeated, 5)])
def test_noisy_unchanged_suites_of_fifty_cases_seldom_fail(make, count):
    suites = np.exp(np.random.default_rng(0).normal(0, 0.05, (40, 50, 2, count))).tolist()
    outcomes = [compare_matches([make(*case) for case in suite]).outcome for suite in suites]
    assert outcomes.count("regression") <= 2


def test_more_cases_need_stronger_evidence():
    match = repeated([1.0, 1.01, 0.99], [1.05, 1.06, 1.04])
    assert compare_matches([match]).outcome == "regression"
    assert compare_matches([match] * 50).outcome != "regression"


@pytest.mark.parametrize("new", [[0.9, 1.3, 1.6], [0.3, 1.0, 3.0]])
def test_too_much_noise_is_inconclusive(new):
    comparison = compare_matches([repeated([0.8, 1.0, 1.25], new)])
    assert (comparison.outcome, comparison.exit_status) == ("inconclusive", 3)


def test_a_time_that_its_runner_disowns_is_not_blamed_unless_it_is_far_slower():
    def verdict(time_s):
        throttled = {"time_s": time_s, "accept": False, "accept_reason": "throttled"}
        [case] = compare([run({"a": 1.0})], [run({"a": throttled})]).cases
        assert "throttled" in case.note
        return case.verdict

    assert (verdict(1.2), verdict(2.0)) == ("inconclusive", "slower")


def test_the_fewest_pairs_are_just_enough_for_the_sign_test():
    def evidence(count):
        matches = [paired(noisy(1.0, count=count), noisy(1.1, count=count))] * 50
        return compare_matches(matches).cases[0].evidence

    fewest = fewest_pairs(50)
    assert (evidence(fewest - 1), evidence(fewest)) == (Evidence.SAMPLES, Evidence.PAIRS)


def test_a_slowdown_is_suspect_until_enough_processes_have_shown_it():
    levels = {"quiet": (1.0, 0.005), "4.5%": (1.045, 0.005), "10%": (1.1, 0.005), "noisy": (1, 0.2)}
    matches = [paired([1.0] * 100, noisy(*told, seed=1), name) for name, told in levels.items()]
    comparison = compare_matches(matches)
    unsettled = [{case.name for case in suspects(comparison, looks)} for looks in (0, 1, 3)]
    assert unsettled == [{"4.5%", "10%", "noisy"}, {"4.5%"}, set()]


def test_an_inconclusive_case_doubles_its_pairs():
    [case] = compare_matches([paired([1.0] * 300, [0.8, 1.7] * 150)]).cases
    assert (case.verdict, pairs_wanted(case)) == ("inconclusive", 300)


_TIMES = st.floats(min_value=5e-324, allow_infinity=False)
_RUNS = st.lists(
    st.builds(
        Run,
        st.one_of(st.none(), st.just(0.0), _TIMES),
        samples=st.lists(_TIMES, max_size=9).map(tuple),
        turns_id=st.sampled_from([None, "t"]),
        noise=st.one_of(st.none(), _TIMES),
    ),
    max_size=3,
).map(tuple)


@given(_RUNS, _RUNS, st.lists(_TIMES, max_size=7).map(tuple), st.sampled_from(Rule))
def test_any_doubles_give_a_report(base, new, history, rule):
    comparison = compare_matches([Match("a", base, new, history=history)], rule)
    assert comparison.outcome in to_json(comparison)
    assert wording.headline(comparison) in to_markdown(comparison)


def test_comparing_needs_nothing_that_a_gpu_host_lacks():
    code = (
        "import sys, runner.cli.compare_results, runner.gating;"
        "sys.exit(bool({'scipy', 'django'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 0


def test_the_times_beside_a_paired_ratio_are_those_of_the_pairs():
    """Here the fast side went on alone, and was faster then."""
    base = run({"a": [150e-6] * 20 + [67e-6] * 200}, turns_id="t")
    [case] = compare([base], [run({"a": [1.2e-3] * 20}, turns_id="t")]).cases
    assert (case.base, case.new, case.ratio) == pytest.approx((150e-6, 1.2e-3, 8))
    assert "took turns" in case.note
