"""An implementation's files as highlighted HTML, whole or as a diff, and to download."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import Match, SequenceMatcher
from html import escape
from itertools import accumulate
from pathlib import PurePosixPath

from django.http import Http404, HttpResponse
from django.utils.http import content_disposition_header
from django.utils.safestring import SafeString, mark_safe
from pygments.lexers import get_lexer_by_name
from pygments.token import STANDARD_TYPES

from zoo.errors import excerpt
from zoo.submitted_code import MAX_FILES

# Uploaded text decides how long lexing and matching take, so a page does only so much of each.
HIGHLIGHTED_CHARACTERS = 100_000
MAX_LINES = 5_000
_MAX_LINE_LENGTH = 1_000
_MAX_LINE_PAIRS = 40_000
_STEPS_A_LINE = 100
_CONTEXT_LINES = 3

_LANGUAGES = {
    ".py": "python",
    **dict.fromkeys((".cu", ".cuh"), "cuda"),
    **dict.fromkeys((".c", ".cc", ".cpp", ".h", ".hpp", ".hip", ".cl", ".metal"), "cpp"),
    ".ptx": "ptx",
    ".rs": "rust",
    ".wgsl": "wgsl",
}


@dataclass(frozen=True)
class Listing:
    name: str
    summary: str
    html: SafeString


def listings(files: Mapping[str, str]) -> list[Listing]:
    found = []
    coloured = _is_small(files)
    for name in list(files)[:MAX_FILES]:
        plain, is_cut = _split(files[name])
        lines = _highlight(name, plain, coloured)
        html = "".join(_line(number, line) for number, line in enumerate(lines, start=1))
        summary = f"{'the first ' if is_cut else ''}{len(lines):,} line{'s' * (len(lines) != 1)}"
        found.append(Listing(name, summary, mark_safe(html)))
    return found


def download(files: Mapping[str, str], name: str, whose: str) -> HttpResponse:
    if name not in files:
        raise Http404(f'{whose} has no file "{excerpt(name)}".')
    response = HttpResponse(files[name], content_type="text/plain; charset=utf-8")
    saved_as = excerpt(PurePosixPath(name).name) or "source"
    response["Content-Disposition"] = content_disposition_header(True, saved_as) or "attachment"
    return response


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[Listing]:
    """One listing for each file that changed. One that went pairs with a new one of its kind."""
    gone = [name for name in old if name not in new]
    changed = [name for name in new if old.get(name) != new[name]]
    files = []
    for name in changed[:MAX_FILES]:
        alike = (each for each in gone if _language(each) == _language(name))
        if name not in old and (former := next(alike, None)):
            gone.remove(former)
            files.append((f"{former} → {name}", old[former], new[name]))
        else:
            files.append((name, old.get(name, ""), new[name]))
    files += ((name, old[name], "") for name in gone[:MAX_FILES])
    coloured = _is_small(old) and _is_small(new)
    return [_difference(*file, coloured) for file in files]


def _language(name: str) -> str | None:
    return _LANGUAGES.get(PurePosixPath(name).suffix.lower())


def _difference(name: str, old_text: str, new_text: str, coloured: bool) -> Listing:
    (old, old_is_cut), (new, new_is_cut) = _split(old_text), _split(new_text)
    before, after = _highlight(name, old, coloured), _highlight(name, new, coloured)
    rows: list[str] = []
    added = removed = 0
    for index, group in enumerate(_Matcher(old, new).get_grouped_opcodes(_CONTEXT_LINES)):
        if index:
            rows.append('<span class="line fold">⋯\n</span>')
        for tag, old_start, old_end, new_start, new_end in group:
            style = ""
            if tag != "equal":
                style = " added"
                rows += (_line(n + 1, before[n], " removed") for n in range(old_start, old_end))
                removed += old_end - old_start
                added += new_end - new_start
            rows += (_line(n + 1, after[n], style) for n in range(new_start, new_end))
    where = f" in the first {MAX_LINES:,} lines" if old_is_cut or new_is_cut else ""
    return Listing(name, f"+{added} −{removed}{where}", mark_safe("".join(rows)))


class _Matcher(SequenceMatcher[str]):
    """Repeating lines can take cubic time. Past its budget, what is left counts as replaced."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        # Ignoring very common lines keeps an ordinary long file within the budget.
        super().__init__(None, old, new, autojunk=len(old) * len(new) > _MAX_LINE_PAIRS)
        places = vars(self)["b2j"]
        self._steps = [0, *accumulate(1 + len(places.get(line, ())) for line in old)]
        self._budget = _MAX_LINE_PAIRS + _STEPS_A_LINE * len(old)

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        self._budget -= self._steps[-1 if ahi is None else ahi] - self._steps[alo]
        if self._budget < 0:
            return Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)


def _is_small(files: Mapping[str, str]) -> bool:
    return sum(map(len, files.values())) <= HIGHLIGHTED_CHARACTERS


def _split(text: str) -> tuple[list[str], bool]:
    """The lines to show, and whether there were more."""
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if not lines[-1]:
        lines.pop()
    return lines[:MAX_LINES], len(lines) > MAX_LINES


def _highlight(name: str, lines: list[str], coloured: bool) -> list[str]:
    language = _language(name)
    if not (coloured and language and lines) or max(map(len, lines)) > _MAX_LINE_LENGTH:
        return [escape(line) for line in lines]
    html = [""]
    lexer = get_lexer_by_name(language, stripnl=False)
    for token, text in lexer.get_tokens("\n".join(lines) + "\n"):
        style = STANDARD_TYPES.get(token, "")
        for index, part in enumerate(text.split("\n")):
            if index:
                html.append("")
            is_plain = style in ("", "n", "o", "p", "w") or not part
            html[-1] += escape(part) if is_plain else f'<span class="{style}">{escape(part)}</span>'
    return html[: len(lines)]


def _line(number: int, html: str, style: str = "") -> str:
    return f'<span class="line{style}" data-line="{number}">{html}\n</span>'
