"""What the cases of two runs together show of the machine."""

from functools import partial

import numpy as np
import pytest

from tests.zoo.compare.sides import noisy, run, verdicts
from zoo.compare.comparing import compare, compare_matches
from zoo.compare.model import Match, Run


def between(ratios, noises=(None, None)):
    base, new = (partial(Run, noise=noise, sample_count=30) for noise in noises)
    return compare_matches([Match(str(n), (base(1.0),), (new(r),)) for n, r in enumerate(ratios)])


@pytest.mark.parametrize("count", [5, 10, 50])
def test_unchanged_suites_whose_ratios_scatter_seldom_fail(count):
    outcomes = [between(noisy(1, 0.12, count, seed)).outcome for seed in range(100)]
    assert outcomes.count("regression") <= 10
    assert outcomes.count("inconclusive") > 50


@pytest.mark.parametrize("count", [1, 2, 4, 5, 6, 10, 50, 1000])
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_on_a_quiet_machine_one_half_or_all_of_the_cases_are_blamed(count, share):
    ratios, slowed = np.array(noisy(1, 0.005, count)), max(int(share * count), 1)
    ratios[:slowed] *= 1.15
    assert between(ratios.tolist(), (0.01, 0.012)).counts["slower"] == slowed


def test_cases_that_jump_both_ways_are_the_machines_doing():
    comparison = between([1.4] * 8 + [0.7] * 3 + [1.0] * 9)
    assert comparison.counts == {"inconclusive": 8, "faster": 3, "same": 9}
    assert comparison.cases[0].note == "the two runs differ this much by themselves"
    assert comparison.cases[0].detectable > 0.4


def test_gains_elsewhere_hide_no_single_slowdown():
    assert between([0.5] * 10 + [1.0] * 9 + [1.15]).counts["slower"] == 1


def test_no_scatter_hides_a_doubling():
    assert between([0.2, 0.5, 0.8, 1.0, 1.4, 2.0], (0.01, 0.3)).counts["slower"] == 1


@pytest.mark.parametrize(("before", "verdict"), [(0.01, "inconclusive"), (0.25, "slower")])
def test_a_case_that_was_noisy_in_one_run_alone_shows_a_disturbance(before, verdict):
    base = run({"a": noisy(1), "b": noisy(1, before)})
    new = run({"a": noisy(1.4, seed=1), "b": noisy(1, 0.3, seed=1)})
    assert verdicts(compare([base], [new]))["a"] == verdict


def test_one_devices_scatter_says_nothing_of_another():
    steady = [Match("a", (Run(1.0),), (Run(1.15),), series="steady")]
    busy = [Match(str(t), (Run(1.0),), (Run(t),), series="busy") for t in noisy(1, 0.1, 20)]
    [slower] = [c for c in compare_matches(steady + busy).cases if c.verdict == "slower"]
    assert slower.series == "steady"
