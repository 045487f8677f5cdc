"""Times from a clock that ticks every 1.024 µs, as CUDA's events do before Hopper."""

import numpy as np
import pytest

from runner.devices.cuda.timer import PROBE_DURATIONS_S, find_tick_s
from runner.measuring.sampling import StoppingCriterion, median_uncertainty
from tests.zoo.compare.sides import run
from zoo.compare.comparing import compare
from zoo.compare.model import Verdict
from zoo.stats import central_time, relative_noise

TICK_S = 1.024e-6


def read(times_s, seed=0, tick_s=TICK_S):
    """Each call starts anywhere within a tick."""
    starts = np.random.default_rng(seed).uniform(0, 1, len(times_s))
    return (np.floor(starts + np.divide(times_s, tick_s)) * tick_s).tolist()


def side(time_s, seed, count=300):
    samples = read([time_s] * count, seed)
    figures = {"time_s": central_time(samples, TICK_S), "tick_s": TICK_S}
    metrics = [{"name": name, "value": value} for name, value in figures.items()]
    return [run({"short": {"metrics": metrics, "samples": samples}}, turns_id="t")]


@pytest.mark.parametrize("tick_s", [TICK_S, 32e-9])
def test_the_tick_is_found_though_some_times_lie_between_ticks(tick_s):
    times_s = np.array(read(np.add(PROBE_DURATIONS_S, 3e-6), tick_s=tick_s))
    times_s[::4] += np.random.default_rng(1).integers(1, 30, 24) * 32e-9
    # As CUDA reports them: float32 milliseconds.
    assert find_tick_s((times_s * 1e3).astype(np.float32).astype(float) / 1e3) == tick_s


def test_times_that_are_all_the_same_show_no_tick():
    assert find_tick_s([3e-6] * 96) == 0


@pytest.mark.parametrize("time_s", [9.8e-6, 10.24e-6, 10.65e-6])
def test_a_time_does_not_snap_to_the_grid_or_follow_outliers(time_s):
    samples = [*read([time_s] * 400), 50e-6, 80e-6]
    assert central_time(samples) == pytest.approx(10.24e-6)
    assert central_time(samples, TICK_S) == pytest.approx(time_s, rel=0.005)


@pytest.mark.parametrize("time_s", [9.8e-6, 10.24e-6])
def test_noise_is_neither_zero_nor_a_whole_tick(time_s):
    assert relative_noise(read([time_s] * 100), TICK_S) == pytest.approx(0.01, rel=0.15)


def test_sampling_does_not_stop_because_the_clock_repeats_itself():
    assert median_uncertainty([10 * TICK_S] * 100, TICK_S) == pytest.approx(0.01)
    tight = [StoppingCriterion().is_tight([10 * TICK_S] * count, TICK_S) for count in (30, 410)]
    assert tight == [False, True]


def test_a_slowdown_of_less_than_a_tick_is_found():
    [case] = compare(side(6e-6, 1), side(6.42e-6, 2)).cases
    assert (case.verdict, case.ratio) == (Verdict.SLOWER, pytest.approx(1.07, abs=0.015))
    assert case.ratio == pytest.approx(case.new / case.base, rel=0.002)


@pytest.mark.parametrize("count", [15, 300])
def test_equal_times_halfway_between_ticks_are_not_blamed(count):
    compared = (compare(side(6.65e-6, n, count), side(6.65e-6, 99 - n, count)) for n in range(40))
    assert sum(each.cases[0].verdict is Verdict.SLOWER for each in compared) <= 1
