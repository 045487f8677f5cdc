import pytest

from runner.cli.scoreboard import SOLVED, ScoreLine


@pytest.mark.parametrize(
    ("speedup", "noise", "factor", "is_over"),
    [(1.04, 0.01, 1, False), (1.05, 0.01, 1, True), (1.1, 0.1, 1, False), (2.09, 0.01, 2, False)],
)
def test_a_gain_counts_beyond_the_noise_and_the_luck_of_a_process(speedup, noise, factor, is_over):
    line = ScoreLine("saxpy", "mine", SOLVED, speedup=speedup, noise=noise)
    assert line.is_over(factor) == is_over
