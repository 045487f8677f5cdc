import math
import statistics

import numpy as np
import pytest
from scipy.stats import ttest_ind

from runner.report.files import to_github_outputs
from zoo.compare.comparing import compare
from zoo.compare.model import Rule
from zoo.compare.onednn_rule import p_value
from zoo.importers.reading import read

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def judge(base, new):
    """Each side maps a problem's size to its times in milliseconds."""
    logs = [
        "".join(f"--mode=P --matmul {size},{t}\n" for size, times in side.items() for t in times)
        for side in (base, new)
    ]
    return compare(*(read(log.encode(), "a.log").submissions for log in logs), Rule.ONEDNN)


def passes_with_scipy(base, new):
    if ttest_ind(new, base, alternative="greater").pvalue > 0.05:
        return True
    return all((f(new) - f(base)) / f(base) < 0.1 for f in (statistics.median, min))


def drawn_problems():
    random = np.random.default_rng(0)
    for _ in range(300):
        counts, noise = random.choice([1, 2, 3, 5, 50], 2), random.choice([0.002, 0.03, 0.2])
        levels = 0.3, 0.3 * random.choice([0.8, 1, 1.08, 1.1, 1.12, 1.3])
        yield [
            [float(f"{t:.3g}") for t in level * np.exp(random.normal(0, noise, count))]
            for level, count in zip(levels, counts, strict=True)
        ]
    for base, new in ((10, 11), (1, 1.1), (0.2, 0.22), (0.7, 0.77), (2, 2)):
        yield from ([[base] * count, [new] * count] for count in (1, 3))


def test_verdicts_equal_those_from_scipys_t_test():
    problems = {f"{i}x8:8x8": sides for i, sides in enumerate(drawn_problems(), start=1)}
    comparison = judge(*({size: sides[i] for size, sides in problems.items()} for i in (0, 1)))
    found = {case.name.split()[-1]: case.verdict != "slower" for case in comparison.cases}
    assert found == {size: passes_with_scipy(*sides) for size, sides in problems.items()}
    assert 50 < sum(found.values()) < 250


@pytest.mark.parametrize(
    ("base", "new"),
    [([1], [2]), ([1, 1], [1, 1]), ([1, 1], [2, 2]), ([2, 2], [1, 1]), ([1], [1.1, 1.3, 1.2])],
)
def test_p_values_equal_scipys_where_they_are_degenerate(base, new):
    expected = ttest_ind(new, base, alternative="greater").pvalue
    assert p_value(base, new) == pytest.approx(expected, nan_ok=True)
    assert math.isnan(expected) == (base == new or len(base + new) == 2)


def test_the_minimum_alone_can_fail_a_problem():
    base, new = [0.85, *[1.0] * 20], [1.04] * 21
    assert judge({"8x8:8x8": base}, {"8x8:8x8": new}).exit_status == 1


def test_a_missing_problem_only_warns():
    comparison = judge({"8x8:8x8": [1], "9x9:9x9": [1]}, {"8x8:8x8": [1]})
    assert (comparison.exit_status, to_github_outputs(comparison)) == (0, "pass=True\n")
    assert any("missing" in warning for warning in comparison.warnings)


def test_a_failure_names_the_problems_and_both_medians():
    comparison = judge({"8x8:8x8": [1.5, 1.4, 1.6]}, {"8x8:8x8": [3.25, 3.2, 3.3]})
    assert to_github_outputs(comparison).splitlines() == [
        "pass=False",
        "message=%0A----The following regression tests failed:----%0A"
        "--mode=P --matmul 8x8:8x8: 1.5 -> 3.25 ms%0A",
    ]
