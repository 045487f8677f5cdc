import numpy as np
import pytest

from runner.devices.layout import POISONS
from runner.measuring.correctness import Expected, expected_gradients
from runner.reasons import Reason
from zoo.cases import Tolerance
from zoo.problems.reference import Answer

NAN, INF = np.nan, np.inf


def judge(got, expected, dtype="float32", scale=None, **terms):
    tolerances = {dtype: Tolerance(**terms)} if terms else {}
    scales = {} if scale is None else {"y": scale}
    wanted = Expected({"y": np.array(expected, dtype)}, tolerances, scales)
    return wanted.judge({"y": np.array(got, dtype)}, POISONS[0])


@pytest.mark.parametrize(
    ("terms", "bound"),
    [({"absolute": 0.5}, 0.5), ({"relative": 0.1}, 0.3), ({"scaled": 0.1}, 0.1 * 12.5**0.5)],
)
def test_each_term_of_the_tolerance(terms, bound):
    assert judge([3 + 0.99 * bound, 4], [3, 4], **terms).symptom is None
    assert judge([3 + 1.01 * bound, 4], [3, 4], **terms).symptom.reason is Reason.WRONG


def test_the_references_own_scale_is_broadcast():
    scale = np.array([[1.0], [100.0]])
    assert judge([[0, 0], [5, 5]], np.zeros((2, 2)), scale=scale, scaled=0.1).symptom is None
    wrong = judge([[0, 5], [0, 0]], np.zeros((2, 2)), scale=scale, scaled=0.1)
    assert wrong.symptom.detail.startswith("y[0, 1] is 5.0, expected 0.0 within 0.1;")


def test_without_a_tolerance_only_the_same_number_passes():
    assert judge([-0.0, 1], [0.0, 1]).symptom is None
    assert judge([1e-45], [0]).symptom.reason is Reason.WRONG
    assert judge([2**62 + 1], [2**62], "int64").symptom.reason is Reason.WRONG
    assert judge(True, False, "bool").symptom.detail.startswith("y is True, expected False")


def test_nan_and_infinity_pass_where_the_reference_has_the_same():
    verdict = judge([NAN, INF, -INF, 1.25], [-NAN, INF, -INF, 1], relative=0.2, scaled=0.1)
    assert (verdict.symptom, verdict.max_abs_err, verdict.max_rel_err) == (None, 0.25, 0.25)


@pytest.mark.parametrize(
    ("got", "expected"), [(NAN, 1), (1, NAN), (INF, 1), (1, INF), (-INF, INF), (NAN, INF)]
)
def test_nan_and_infinity_fail_anywhere_else(got, expected):
    verdict = judge([got, 1], [expected, 1], relative=0.5, scaled=0.5)
    assert verdict.symptom.reason is (Reason.NAN if got is NAN else Reason.WRONG)
    assert (verdict.max_abs_err, verdict.max_rel_err) == (0, 0)


def test_huge_values_do_not_widen_the_scale_without_bound():
    assert judge([0, 0], [1e200, 1e200], "float64", scaled=1e-9).symptom is not None


def test_the_first_difference_is_found_far_into_a_large_output():
    got = np.ones((300, 500))
    got[250, 7] = got[299, 0] = 2
    detail = judge(got, np.ones((300, 500)), "float16", relative=0.01).symptom.detail
    assert detail.startswith("y[250, 7] is 2.0, expected 1.0")
    assert "2 of 150000" in detail


def test_a_right_value_that_equals_the_poison_passes():
    assert judge([POISONS[0]] * 4, [POISONS[0]] * 4, "uint8").symptom is None


@pytest.mark.parametrize(
    ("seen_jump", "error", "count", "passes"),
    [(0.1, 0.1, 5, True), (0, 0.1, 5, False), (0.1, 1, 5, False), (0.1, 0.1, 50, False)],
)
def test_a_few_gradients_may_jump_only_as_the_references_do(seen_jump, error, count, passes):
    right, noise = np.ones(1000, "f"), np.zeros(1000, "f")
    noise[-1] = seen_jump
    answer = Answer({"grad_x": right}, noise={"grad_x": noise})
    expected = expected_gradients(answer, {"float32": Tolerance(relative=1e-4, scaled=1e-4)})
    got = right + np.float32(error) * (np.arange(1000) < count)
    assert (expected.judge({"grad_x": got}, POISONS[0]).symptom is None) == passes
