import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo.cases.expressions import evaluate
from zoo.errors import InputError

SHAPES = {"x": (2, 3, 4), "k": ()}
ATTRS = {"groups": 8, "mode": "fast"}


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("4 * (numel(shapes.x) + numel(shapes.k))", 100),
        ("7 * dim(shapes.x, 0) * dim(shapes.x, -1)", 56),
        ("rank(shapes.x) ** 2 - 1", 8),
        ("stride(shapes.x, 0) + stride(shapes.x, -1)", 13),
        ("ceil(numel(shapes.x) / 5) + 7 // 2 + 7 % 4", 11),
        ("max(1, min(attrs.groups, 16)) * log2(8)", 24),
        ("  1e3\n", 1000),
    ],
)
def test_formulas_give_their_value(formula, value):
    assert evaluate(formula, SHAPES, ATTRS) == value


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("__import__('os').getpid()", "is not allowed"),
        ("shapes.x.__class__", "is not allowed"),
        ("[1] * 5", "is not allowed"),
        ("'a' * 5", "is not allowed"),
        ("(lambda: 1)()", "is not allowed"),
        ("numel(shapes.y)", "not one of shapes.x, shapes.k"),
        ("dim(shapes.x, 3)", "has no axis 3"),
        ("attrs.mode", "is not a number"),
        ("9 ** 9 ** 9", "cannot be worked out"),
        ("1 / 0", "cannot be worked out"),
        ("1e999", "not a count"),
        ("1 - 2", "not a count"),
        ("4 *", "is not a formula"),
        ("1" + " + 1" * 200, "longer than 500"),
    ],
)
def test_anything_else_is_refused_with_its_reason(formula, reason):
    with pytest.raises(InputError, match=reason):
        evaluate(formula, SHAPES, ATTRS)


TOKENS = ["dim(", "numel(", "min(", "shapes.x", "attrs.groups", *"()+-*/%,.09 ", "**", "1e308"]


@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join) | st.text())
def test_any_text_gives_a_count_or_an_input_error(formula):
    try:
        value = evaluate(formula, SHAPES, ATTRS)
    except InputError as error:
        reason = str(error)
    else:
        reason = None
        assert 0 <= value < float("inf")
    assert reason != ""
