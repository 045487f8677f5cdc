import pytest

from tests.zoo.compare.sides import FAILS, holding, run
from zoo.compare.comparing import compare
from zoo.compare.model import Rule
from zoo.compare.wording import describe


def judged(base, new, **how):
    comparison = compare([run({"a": base})], [run({"a": new})], **how)
    [case] = comparison.cases
    return case.verdict, comparison.exit_status


@pytest.mark.parametrize("rule", Rule)
@pytest.mark.parametrize("time_s", [1.0, 0.5, 0.0])
def test_growth_fails_whether_the_time_is_the_same_faster_or_in_doubt(rule, time_s):
    assert judged(holding(1000), holding(1101, time_s), rule=rule) == ("more memory", 1)


@pytest.mark.parametrize(
    ("base", "new", "verdict"),
    [(1000, 1100, "same"), (1000, 0, "same"), (0, 0, "same"), (0, 4, "more memory")],
)
def test_only_growth_of_over_a_tenth_fails(base, new, verdict):
    assert judged(holding(base), holding(new))[0] == verdict


def test_a_slower_or_failed_case_keeps_its_verdict():
    [case] = compare([run({"a": holding(1024)})], [run({"a": holding(2048, 2.0)})]).cases
    assert describe(case) == (
        "slower: 1.000 s -> 2.000 s (2.000×); peak memory grew from 1.00 KiB to 2.00 KiB"
    )
    assert judged(holding(1), holding(9) | FAILS) == ("failed", 1)


def test_allowed_growth_leaves_the_verdict_to_the_time():
    assert judged(holding(1), holding(9), allow_more_memory=True) == ("same", 0)
    assert judged(holding(1), holding(9, 2.0), allow_more_memory=True) == ("slower", 1)


@pytest.mark.parametrize("rule", Rule)
def test_a_lost_figure_is_inconclusive_and_a_gained_one_passes(rule):
    assert judged(holding(1000), 1.0, rule=rule) == ("inconclusive", 3)
    assert judged(holding(1000), 1.0, rule=rule, allow_more_memory=True) == ("same", 0)
    assert judged(holding(1000), FAILS, rule=rule) == ("failed", 1)
    assert judged(1.0, holding(1000), rule=rule) == ("same", 0)
    assert judged(holding(-1), holding(1000), rule=rule) == ("same", 0)
