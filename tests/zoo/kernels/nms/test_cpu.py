"""The reference and the CPU implementations, held against onnxruntime."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.zoo.kernels.nms.problems import (
    BOX_KINDS,
    NMS,
    SCORE_KINDS,
    hard_problems,
    problem,
    random_problem,
)

OURS = NMS.implementations("cpu")
ONNXRUNTIME, VECTOR = OURS.pop("onnxruntime"), OURS["vector"]


def check(drawn):
    expected = drawn.expected()
    # ONNX gives NaN scores no place in the order, unless a threshold removes them.
    if "score_threshold" in drawn.inputs or not np.isnan(drawn.inputs["scores"]).any():
        np.testing.assert_array_equal(expected, drawn.run_on_cpu(ONNXRUNTIME), "reference")
    for name, path in OURS.items():
        np.testing.assert_array_equal(drawn.run_on_cpu(path), expected, name)
    np.testing.assert_array_equal(drawn.run_on_cpu(VECTOR, PORTABLE=1), expected, "portable")


@st.composite
def small_problems(draw):
    batches, classes, count = (draw(st.integers(1, most)) for most in (2, 3, 12))
    numbers = draw(st.sampled_from([st.integers(-2, 5), st.floats(0, 4, width=32)]))
    numbers = draw(st.sampled_from([numbers, numbers, numbers | st.floats(width=32)]))
    return problem(
        draw(arrays(np.float32, (batches, count, 4), elements=numbers, fill=st.nothing())),
        draw(arrays(np.float32, (batches, classes, count), elements=numbers)),
        draw(st.integers(-1, 14) | st.sampled_from([14, 2**62, None])),
        draw(st.sampled_from([None, 0.25, 0.5]) | st.floats(0, 1, width=32)),
        draw(st.none() | numbers),
        centred=draw(st.booleans()),
    )


@settings(max_examples=200)
@given(small_problems())
def test_all_agree_with_onnxruntime_on_any_small_problem(drawn):
    check(drawn)


@pytest.mark.parametrize("boxes", BOX_KINDS)
def test_all_agree_with_onnxruntime_past_their_first_shortlist(boxes):
    sizes = [(129, 200), (700, 5), (1100, 70), (300, 150)]
    for seed, scores in enumerate(SCORE_KINDS):
        check(random_problem(seed + len(boxes), *sizes[seed % 4], boxes=boxes, scores=scores))


@pytest.mark.parametrize("shape", [(0, 2, 5), (2, 0, 5), (2, 2, 0)])
def test_an_empty_input_gives_only_padding(shape):
    empty = problem(np.zeros((shape[0], shape[2], 4)), np.zeros(shape), 3, rows=4)
    for output in (empty.expected(), *map(empty.run_on_cpu, OURS.values())):
        assert (output == np.iinfo(np.int64).max).all()


@pytest.mark.parametrize("scores", SCORE_KINDS)
def test_vector_is_exact_however_its_sample_misjudges_the_scores(scores):
    for seed, (count, limit) in enumerate([(1024, 3), (4000, 40), (4097, 300), (9000, 1)] * 2):
        drawn = random_problem(seed, count, limit, scores=scores)
        np.testing.assert_array_equal(drawn.run_on_cpu(VECTOR), drawn.expected())


@pytest.mark.parametrize("least", [None, 0.0, -1e-45, 0.5, 3.4028235e38])
def test_vector_is_exact_where_many_boxes_share_a_score(least):
    shared = np.float32([np.inf, 3.4028235e38, 1, 0.50000006, 0.5, 1e-45, 0.0, -0.0, -np.inf])
    rng = np.random.default_rng(0)
    for count, limit in [(1024, 3), (4099, 40), (4099, 300), (9000, 100)] * 4:
        scores = rng.choice(shared, (1, 3, count), p=rng.dirichlet([0.3] * len(shared)))
        corners = rng.uniform(0, rng.choice([3, 100]), (1, count, 2))
        drawn = problem(np.concatenate([corners, corners + 2], -1), scores, limit, 0.5, least)
        np.testing.assert_array_equal(drawn.run_on_cpu(VECTOR), drawn.expected())


def test_vector_is_exact_on_the_problems_that_are_hard_for_a_gpu():
    for name, hard in hard_problems().items():
        np.testing.assert_array_equal(hard.run_on_cpu(VECTOR), hard.expected(), name)


@pytest.mark.parametrize("least", [np.inf, np.nan, -np.inf, 3.4028235e38])
def test_a_threshold_at_the_end_of_the_floats_passes_only_what_is_above_it(least):
    boxes = [[[n, 0, n + 1, 1] for n in range(3)]]
    check(problem(boxes, [[[np.inf, 1, -np.inf]]], 3, least=least))
