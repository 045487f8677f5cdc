import pytest
from scipy import stats

from zoo.stats import sign_rank, t_critical, t_tail


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 9, 98])
def test_students_t_equals_scipys(degrees):
    for t in (-3, 0, 0.5, 2, 40):
        assert t_tail(t, degrees) == pytest.approx(stats.t.sf(t, degrees), abs=1e-12)
    for chance in (0.05, 1e-5):
        assert t_critical(chance, degrees) == pytest.approx(stats.t.isf(chance, degrees))


@pytest.mark.parametrize("count", [1, 12, 13, 100, 10_000])
def test_the_sign_rank_is_the_largest_within_the_chance(count):
    rank = sign_rank(2e-4, count)
    assert stats.binom.cdf(rank - 1, count, 0.5) <= 2e-4 < stats.binom.cdf(rank, count, 0.5)
