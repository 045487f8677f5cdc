import pytest

from zoo import markdown


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("small_64_boxes", "small_64_boxes"),
        ("_a_ *b* `c`", r"\_a\_ \*b\* \`c\`"),
        ("[a](http://b) www.c", r"\[a\](http\://b) www\.c"),
        ("<b>&", "&lt;b&gt;&amp;"),
        ("a\n# @b\x1b", "a \\# \\@b\ufffd"),
    ],
)
def test_text_makes_no_markup(text, escaped):
    assert markdown.escape(text) == escaped


def test_a_cell_cannot_leave_its_column():
    table = markdown.table(["Case", "Time"], [False, True], [["a|b\\", "1"]])
    assert table == "| Case | Time |\n| --- | ---: |\n| a\\|b\\\\ | 1 |\n"
