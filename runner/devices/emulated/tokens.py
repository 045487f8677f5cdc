"""Preprocessed C++ as tokens that can be edited in place, so that every line keeps its number."""

import re
from collections.abc import Iterator
from pathlib import Path

INCLUDE = Path(__file__).resolve().parent / "include"

_TOKEN = re.compile(
    r"""(?P<gap>(?:\s|^\#.*)*)
    (?P<token>R"(?P<tag>\w*)\((?s:.*?)\)(?P=tag)" | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
      | \d[\w.']* | \w+ | :: | \S | \Z)""",
    re.VERBOSE | re.MULTILINE,
)
_LINE_MARKER = re.compile(r'^# (\d+) "(.*)"([ \d]*)\n', re.MULTILINE)
_CLOSING = {"(": ")", "[": "]", "{": "}"}


class Tokens:
    """Those of the user's own files. The system's headers and the emulator's lie in the gaps."""

    def __init__(self, text: str) -> None:
        self.gaps: list[str] = []
        self.tokens: list[str] = []
        # The file and line of each.
        self.places: list[tuple[str, int]] = []
        gap: list[str] = []
        for marker, file, line, section in _sections(text):
            gap.append(marker)
            if file is None:
                gap.append(section)
                continue
            for match in _TOKEN.finditer(section):
                gap.append(match["gap"])
                line += match["gap"].count("\n")
                if token := match["token"]:
                    self.gaps.append("".join(gap))
                    self.tokens.append(token)
                    self.places.append((file, line))
                    gap, line = [], line + token.count("\n")
        self._tail = "".join(gap)
        self.output = self.tokens.copy()

    def text(self) -> str:
        return "".join(map(str.__add__, self.gaps, self.output)) + self._tail

    def statement_start(self, at: int) -> int:
        while at and self.tokens[at - 1] not in (";", "{", "}"):
            at -= 1
        return at

    def level(self, at: int, *ends: str) -> list[int]:
        """The positions from `at` through the first of `ends`, without what brackets enclose."""
        positions = [at]
        while self.tokens[at] not in ends:
            if self.tokens[at] in _CLOSING:
                at = self.partner(at)
            at += 1
            positions.append(at)
        return positions

    def partner(self, opening: int) -> int:
        return self.level(opening + 1, _CLOSING.get(self.tokens[opening], ""))[-1]

    def erase(self, first: int, last: int) -> None:
        self.output[first : last + 1] = [""] * (last + 1 - first)

    def cut(self, first: int, last: int) -> str:
        """Erase them, and give them back as one line."""
        line = "".join(" " * bool(self.gaps[i]) + self.output[i] for i in range(first, last + 1))
        self.erase(first, last)
        return line


def _sections(text: str) -> Iterator[tuple[str, str | None, int, str]]:
    """Each line marker with its file, or None for a library's, its line and the text after it."""
    libraries: set[str] = set()
    marker, file, line, start = "", "", 1, 0
    for found in _LINE_MARKER.finditer(text):
        yield marker, None if file in libraries else file, line, text[start : found.start()]
        marker, file, line, start = found[0], found[2], int(found[1]), found.end()
        # The flag 3 alone also marks a system's macro that is used in another file.
        if found[3].startswith(" 1 3") or file.startswith(str(INCLUDE)):
            libraries.add(file)
    yield marker, None if file in libraries else file, line, text[start:]
