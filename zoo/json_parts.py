"""Reading a JSON object with one long list in it, an item at a time and in bounded memory."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from zoo import strict_json
from zoo.errors import InputError, Problem
from zoo.json_scan import COMMA, MAX_DEPTH, OPEN, Landmark, landmarks

# For one item, and for all that is outside the list.
MAX_VALUES_IN_PART = 50_000
# Parsed, this much still fits the processor's cache.
_BATCH_BYTES = 2**15
_TOO_MANY = f"holds more than the limit of {MAX_VALUES_IN_PART:,} values"


@dataclass(frozen=True)
class LongList:
    key: str
    max_items: int
    # May refuse an item from its index and text, before any is parsed.
    inspect: Callable[[int, memoryview], None]


def parse_in_parts(data: bytes | str, long_list: LongList) -> tuple[Any, Iterator[Any]]:
    """The value with its list emptied, and the list's items. As from strict_json.parse."""
    if len(data) <= _BATCH_BYTES * 2:
        whole = strict_json.parse(data)
        if not (isinstance(whole, dict) and isinstance(items := whole.get(long_list.key), list)):
            return whole, iter(())
        if len(items) > long_list.max_items:
            raise _too_long(long_list)
        whole[long_list.key] = []
        return whole, iter(items)
    text = strict_json.as_utf8(data)
    cuts = _Cutter(text, long_list).find()
    if not cuts:
        return strict_json.parse(text), iter(())
    before, after = text[: cuts[0] + 1], text[cuts[-1] :]
    head = _parse(before, lambda: _blank(text, cuts[0] + 1, cuts[-1]), after)
    return head, _items(text, cuts)


class _Cutter:
    """Finds the offsets of the list's opening bracket, its commas and its closing bracket."""

    def __init__(self, text: bytes, long_list: LongList) -> None:
        self._text, self._list = text, long_list
        self._key = re.compile(rb'"%s"\s*:\s*\[\Z' % re.escape(long_list.key.encode()))
        self._cuts: list[int] = []

    def find(self) -> list[int]:
        marks = landmarks(self._text, down_to=2)
        in_list = previous = 0
        for mark in marks:
            _check_part("", mark, mark.values - in_list)
            is_candidate = not self._cuts and mark.kind == OPEN and mark.depth == 2
            if is_candidate and self._key.search(self._text, previous, mark.offset + 1):
                in_list = self._cut_list(mark, marks)
            previous = mark.offset
        return self._cuts

    def _cut_list(self, opening: Landmark, marks: Iterator[Landmark]) -> int:
        """Returns how many values the list holds."""
        key, last = self._list.key, opening
        self._cuts.append(opening.offset)
        for mark in marks:
            index, values = len(self._cuts) - 1, mark.values - last.values
            ends_item = mark.depth < 2 or (mark.depth == 2 and mark.kind == COMMA)
            if ends_item or values > MAX_VALUES_IN_PART:
                self._list.inspect(index, memoryview(self._text)[last.offset : mark.offset])
            _check_part(f"{key}[{index}]", mark, values)
            if ends_item:
                if index >= self._list.max_items:
                    raise _too_long(self._list)
                self._cuts.append((last := mark).offset)
                if mark.depth < 2:
                    return mark.values - opening.values
        line = self._text.count(b"\n") + 1
        raise InputError(f'not valid JSON: it ends at line {line} before "{key}" is closed')


def _too_long(long_list: LongList) -> InputError:
    message = f"has more than the limit of {long_list.max_items:,} items"
    return InputError(Problem(long_list.key, message))


def _check_part(path: str, mark: Landmark, values: int) -> None:
    if mark.depth > MAX_DEPTH:
        raise InputError(Problem(path, strict_json.TOO_DEEP if path else strict_json.ALL_TOO_DEEP))
    if values > MAX_VALUES_IN_PART:
        raise InputError(
            Problem(path, _TOO_MANY if path else f"outside its list, the JSON {_TOO_MANY}")
        )


def _items(text: bytes, cuts: list[int]) -> Iterator[Any]:
    start = cuts[0]
    for end in cuts[1:]:
        if end - start >= _BATCH_BYTES or end == cuts[-1]:
            yield from _batch(text, start, end, is_whole_list=(start, end) == (cuts[0], cuts[-1]))
            start = end


def _batch(text: bytes, start: int, end: int, is_whole_list: bool) -> list[Any]:
    rest = text[start + 1 : end] + b"]"
    batch: list[Any] = strict_json.parse_sound_objects(b"[" + rest) or _parse(
        b"[", lambda: _blank(text, 1, start + 1), rest
    )
    if not batch and not is_whole_list:
        line = text.count(b"\n", 0, end) + 1
        raise InputError(f"not valid JSON: a comma too many at line {line}")
    return batch


def _parse(before: bytes, left_out: Callable[[], bytes], after: bytes) -> Any:
    try:
        return strict_json.parse(before + after)
    except InputError:
        pass
    # Again with blanks for what was left out, so that the error has the right line and column.
    return strict_json.parse(b"".join((before, left_out(), after)))


def _blank(text: bytes, start: int, end: int) -> bytes:
    last_line = max(text.rfind(b"\n", start, end) + 1, start)
    return b"\n" * text.count(b"\n", start, end) + b" " * (end - last_line)
