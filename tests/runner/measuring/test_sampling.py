import math

import numpy as np

from runner.measuring.sampling import StoppingCriterion, median_uncertainty

RULE = StoppingCriterion(fewest=10, usual=30, most=500, precision=0.005, budget_s=0.2)


def samples_until_tight(noise):
    samples = list(np.random.default_rng(1).lognormal(0, noise, 5000))
    return next(count for count in range(5000) if RULE.is_tight(samples[:count]))


def test_quiet_samples_stop_early_and_noisy_ones_go_on():
    assert samples_until_tight(0.001) == 30
    assert samples_until_tight(0.05) > 200


def test_a_few_outliers_do_not_hold_it_up():
    assert RULE.is_tight([1.0] * 27 + [50.0] * 3)


def test_the_budget_never_cuts_below_the_fewest():
    assert not RULE.is_spent(9, elapsed_s=100)
    assert RULE.is_spent(10, elapsed_s=0.2)
    assert not RULE.is_spent(499, elapsed_s=0.1)
    assert RULE.is_spent(500, elapsed_s=0.1)


def test_the_interval_holds_the_true_median_about_95_times_in_100():
    runs = np.random.default_rng(2).normal(1, 0.01, (1000, 100))
    held = [abs(np.median(run) - 1) <= median_uncertainty(run) for run in runs]
    assert 0.92 < np.mean(held) < 0.98
    assert median_uncertainty([1.0] * 5) == math.inf
