import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from zoo.stats.changepoints import find_steps, run_spread


def history(rows, runs, noise=0.01, seed=0):
    return np.exp(np.random.default_rng(seed).normal(0, noise, (rows, runs)))


def places(costs):
    return [(step.row, step.column) for step in find_steps(costs)]


@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_noise_alone_seldom_makes_a_step(noise):
    histories = [history(50, 40, noise, seed) for seed in range(5)]
    blamed = [
        {step.column for runs in range(41) for step in find_steps(costs[:, :runs])}
        for costs in histories
    ]
    assert sum(map(len, blamed)) <= 2


def test_five_percent_steps_are_placed_as_well_as_one_percent_noise_allows():
    right = 0
    for seed in range(100):
        costs = history(10, 30, seed=seed)
        costs[3, 20:] *= 1.05
        right += places(costs) == [(3, 20)]
    assert right >= 96


def test_cases_that_step_together_are_placed_together():
    costs = history(50, 30)
    costs[:, 20:] *= 1.05
    costs[7, 19] = 1.035
    assert places(costs[7:8]) == [(0, 19)]
    assert places(costs) == [(row, 20) for row in range(50)]


def test_a_clear_step_one_run_from_the_others_keeps_its_place():
    costs = history(20, 30)
    costs[:, 20:] *= 1.2
    costs[0, 19] *= 1.2
    assert places(costs)[:2] == [(0, 19), (1, 20)]


def test_spikes_and_small_steps_are_passed_over():
    costs = history(4, 30, noise=0.002)
    costs[0, 12] *= 5
    costs[2, 15:] *= 1.02
    costs[3, 12] *= 0.2
    assert places(costs) == []


def test_a_slowdown_that_was_reverted_is_still_found():
    costs = history(1, 60)
    costs[0, 30:33] *= 1.1
    found = [(step.column, step.after / step.before, step.confirmed) for step in find_steps(costs)]
    assert found == [
        (30, pytest.approx(1.1, abs=0.02), True),
        (33, pytest.approx(1 / 1.1, abs=0.02), True),
    ]


def stays(*lengths, level=1.3):
    """One row that begins at 1, and changes between that and `level` after each length."""
    is_high = np.repeat(np.arange(len(lengths)) % 2, lengths)
    return history(1, sum(lengths)) * level**is_high


def rises(costs, hosts=()):
    return [(s.column, s.confirmed) for s in find_steps(costs, hosts) if s.after > s.before]


@pytest.mark.parametrize(("fast", "slow"), [(10, 1), (3, 1.5), (5, 5), (15, 4), (10, 10)])
def test_two_modes_make_no_slowdown_however_long_each_lasts(fast, slow):
    for seed in range(10):
        lengths = np.random.default_rng(seed).geometric([1 / fast, 1 / slow] * 12)
        assert rises(stays(*lengths)) == []


def test_a_case_that_stays_in_its_slow_mode_has_a_step():
    visits = [6, 2, 9, 1, 4, 3] * 4
    assert rises(stays(*visits, 7, 4)) == []
    assert rises(stays(*visits, 7, 40)) == [(107, True)]


def test_a_slowdown_that_comes_back_is_unconfirmed_until_it_has_outlasted_the_first():
    assert rises(stays(20, 3, 20, 3)) == [(20, True), (43, False)]
    assert rises(stays(20, 3, 20, 13)) == [(20, True), (43, True)]


def test_losing_an_optimisation_is_a_step_at_once():
    assert rises(stays(50, 10, 2, level=0.5)) == [(60, True)]


def test_hosts_that_take_turns_confirm_nothing_at_any_time():
    costs, hosts = stays(*[8] * 8), (["a"] * 8 + ["b"] * 8) * 4
    for runs in range(1, 65):
        assert not any(step.confirmed for step in find_steps(costs[:, :runs], hosts[:runs]))


def test_a_new_host_for_every_run_or_for_good_hides_no_step():
    assert rises(stays(10, 2), [str(run) for run in range(12)]) == [(10, True)]
    assert rises(stays(10, 9), ["a"] * 10 + ["b"] * 9) == [(10, False)]
    assert rises(stays(10, 41), ["a"] * 10 + ["b"] * 41) == [(10, True)]


def test_a_drift_of_cuts_under_three_percent_adds_up_to_steps():
    first, *_, last = find_steps(history(1, 150, noise=0.002) * np.geomspace(1, 1.56, 150))
    assert last.after / first.before == pytest.approx(1.56, rel=0.04)


def test_a_coarse_timer_that_flips_between_two_values_makes_no_step():
    assert places(np.random.default_rng(0).choice([2.0, 2.1], (20, 60))) == []


def test_gaps_are_stepped_over():
    costs = history(2, 20)
    costs[1, 10:] *= 1.2
    costs[1, [3, 10]] = np.nan
    assert places(costs) == [(1, 11)]


def test_the_newest_run_alone_must_be_far_slower_and_is_unconfirmed():
    costs = history(2, 15)
    costs[:, -1] = 1.07, 1.5
    assert [(step.row, step.confirmed) for step in find_steps(costs)] == [(1, False)]


def test_steps_do_not_inflate_the_spread():
    costs = history(1, 400)
    costs[0, 200:] *= 3
    assert run_spread(np.log(costs))[0] == pytest.approx([0.01], rel=0.15)


@given(arrays(float, (2, 9), elements=st.floats(5e-324, allow_infinity=False) | st.just(np.nan)))
def test_any_doubles_give_sound_steps(costs):
    for step in find_steps(costs):
        assert np.isfinite([costs[step.row, step.column], step.before, step.after]).all()


def test_a_slowdown_after_the_second_run_is_found_but_not_a_first_run_that_stands_alone():
    costs = history(2, 12)
    costs[0, 2:] *= 3
    costs[1, 1:] *= 3
    assert places(costs) == [(0, 2)]


def test_a_stay_beyond_all_earlier_spikes_is_a_step():
    costs = history(1, 43, noise=0.03)
    costs[0, [1, 2, 5, 30]] *= 1.8
    costs[0, 33:] *= 2.2
    assert [(step.column, step.confirmed) for step in find_steps(costs)] == [(33, True)]
