import html
import re

from leaderboard.pages.common import source


def lines_of(listing, style='[^"]*'):
    found = re.findall(rf'class="line{style}" data-line="(\d+)">(.*)\n', listing.html)
    return [(int(number), html.unescape(re.sub("<.*?>", "", text))) for number, text in found]


def test_highlighting_keeps_every_line_as_it_was():
    lines = ["", "/* <script>", "", " */ __global__ void k() {}", "\tint x = 1 < 2;"]
    [listing] = source.listings({"k.cu": "\r\n".join(lines)})
    assert lines_of(listing) == list(enumerate(lines, start=1))
    assert '<span class="kt">void</span>' in listing.html
    assert "<script>" not in listing.html


def test_an_unknown_language_is_plain_text():
    [listing] = source.listings(
        {
            "notes": "<b>def</b>\n",
        }
    )
    assert "&lt;b&gt;def&lt;/b&gt;" in listing.html


def test_a_diff_holds_the_changed_files_and_lines_alone():
    old = "".join(f"x{n} = {n}\n" for n in range(40))
    new = old.replace("x20 = 20", "x20 = 0")
    changed, gone = source.differences(
        {"a.py": old, "same.py": "1", "gone.py": "2"}, {"a.py": new, "same.py": "1"}
    )
    assert (changed.name, changed.summary) == ("a.py", "+1 −1")
    assert lines_of(changed, " removed") == [(21, "x20 = 20")]
    assert lines_of(changed, " added") == [(21, "x20 = 0")]
    assert len(lines_of(changed)) == 8
    assert (gone.name, gone.summary) == ("gone.py", "+0 −1")


def test_repeating_lines_get_a_coarser_diff_that_is_still_true():
    old = [f"{n % 101}" for n in range(5000)]
    new = [f"{n * 2 % 101}" for n in range(5000)]
    [listing] = source.differences({"a": "\n".join(old)}, {"a": "\n".join(new)})
    removed, added = (dict(lines_of(listing, style)) for style in (" removed", " added"))
    assert [line for n, line in enumerate(old, start=1) if n not in removed] == [
        line for n, line in enumerate(new, start=1) if n not in added
    ]


def test_many_small_edits_of_a_long_file_are_each_found():
    old = [f"x{n // 2} = {n}" if n % 5 else "}" for n in range(3000)]
    new = [f"{line} + 1" if n % 50 == 1 else line for n, line in enumerate(old)]
    [listing] = source.differences({"a": "\n".join(old)}, {"a": "\n".join(new)})
    assert listing.summary == "+60 −60"


def test_a_huge_file_is_cut_and_says_so():
    [listing] = source.listings({"a.py": "x = 1\n" * 100_000})
    assert listing.summary == "the first 5,000 lines"
    assert len(lines_of(listing)) == source.MAX_LINES
