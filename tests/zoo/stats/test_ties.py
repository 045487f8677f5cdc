import math
import random
import statistics

import pytest

from zoo.stats.ties import ASSUMED_SPREAD, MOST_NOISE, Score, find_ties, learn_spread


def scores(*values, **more):
    """Each from a run of its own, unless `run` is given."""
    return [Score(value=v, **{"noise": 0.002, "run": n, **more}) for n, v in enumerate(values)]


def test_separate_runs_tie_over_a_wider_gap_than_turns_do():
    assert find_ties(scores(1, 1.03, 1.05)).ranks == [1, 1, 3]
    assert find_ties(scores(1, 1.03, 1.05, run="one")).ranks == [1, 2, 3]


def test_a_steady_board_learns_to_part_close_entries():
    ties = find_ties(scores(1, 1.03), [[0, 0.001, -0.001, 0.002, 0]] * 4)
    assert (ties.ranks, ties.spread.repeats, ties.is_unsteady) == ([1, 2], 16, False)


def test_the_deviation_is_learnt_without_bias():
    generator = random.Random(1)
    repeats = [[generator.gauss(level, 0.02) for _ in range(3)] for level in range(300)]
    assert learn_spread(repeats).deviation == pytest.approx(0.02, rel=0.08)
    assert learn_spread([[1.0], []]).deviation == ASSUMED_SPREAD


def test_one_disturbed_run_does_not_make_a_board_unsteady():
    assert learn_spread([[0, 0.01, -0.01, 0.7, 0], *[[0, 0.01, -0.01]] * 4]).deviation < 0.02


@pytest.mark.parametrize("spread", [0.003, 0.01, 0.02, 0.05, 0.3])
def test_five_copies_share_a_rank_or_the_board_is_unsteady(spread):
    generator, tied, warned = random.Random(2), 0, 0
    for _ in range(200):
        values = sorted(generator.lognormvariate(0, spread) for _ in range(5))
        ties = find_ties(scores(*values, version="same"))
        assert max(ties.ranks) == 1 or ties.is_unsteady
        tied += max(ties.ranks) == 1
        warned += ties.is_unsteady
    assert tied >= 190 or spread > 0.02
    assert warned == 0 or spread > 0.01


@pytest.mark.parametrize("run_count", [3, 5])
def test_with_one_percent_between_runs_a_slowdown_of_five_shares_no_rank(run_count):
    generator, apart = random.Random(3), 0
    for _ in range(200):
        runs = [[generator.gauss(math.log(t), 0.01) for _ in range(run_count)] for t in (1, 1.05)]
        values = [math.exp(statistics.median(logs)) for logs in runs]
        apart += find_ties(scores(*values, run_count=run_count), runs).ranks == [1, 2]
    assert apart >= 180


def test_no_spread_buys_a_rank_beyond_the_limit():
    ties = find_ties(scores(1, 1 + MOST_NOISE * 1.01), [[0, 1, -1, 2]])
    assert (ties.ranks, ties.is_unsteady) == ([1, 2], True)
