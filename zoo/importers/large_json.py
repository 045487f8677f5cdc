"""A large JSON file before it is parsed: where its values lie, and what they seem to be."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

from zoo.importers.disk import Piece
from zoo.importers.limits import MAX_JSON_VALUES, MAX_SUBMISSIONS, past_limit
from zoo.json_scan import CLOSE, landmarks
from zoo.strict_json import check_landmark

LARGE_BYTES = 2**19

# At least what json_values takes for JSON, after byte order marks and spaces beyond ASCII.
_START = re.compile(rb'[^!-~]*+(?:(\{)|\[[^!-~]*+[\[\]{"])')
_NEXT = re.compile(rb"\s*+[\[{]")
_PLACES_SEARCHED = 50


def is_large(data: bytes) -> bool:
    return len(data) > LARGE_BYTES and _START.match(data) is not None


def cut(line: int | None, data: bytes) -> Iterator[Piece]:
    """Each value with its line, if there are several. Other text stays with the value before."""
    starts = []
    for mark in landmarks(data, down_to=0, with_commas=False):
        check_landmark(mark)
        if mark.depth == 0 and (following := _NEXT.match(data, mark.offset + 1)):
            starts.append(following.end() - 1)
            if len(starts) >= MAX_SUBMISSIONS:
                raise past_limit(MAX_SUBMISSIONS, "runs")
    line = line or (1 if starts else None)
    for start, end in pairwise([0, *starts, len(data)]):
        yield line, data[start:end]
        line = line and line + data.count(b"\n", start, end)


def is_object_with(data: bytes, keys: Iterable[str]) -> bool:
    """Whether one of the keys stands at its top level. An odd layout may hide one."""
    if not _is_object(data):
        return False
    key = re.compile(rb'[^][{}]{0,2000}?(?<!\\)"(?:%s)"\s*:' % "|".join(keys).encode())
    at_top = (mark for mark in landmarks(data, down_to=1, with_commas=False) if mark.depth == 1)
    return any(key.match(data, mark.offset + 1) for mark in islice(at_top, _PLACES_SEARCHED))


def check_limits(data: bytes) -> None:
    """Of one value that is about to be parsed whole."""
    if data.count(b",") >= MAX_JSON_VALUES:
        raise past_limit(MAX_JSON_VALUES, "values")
    if not _is_object(data):
        marks = landmarks(data, down_to=1, with_commas=False)
        items = (mark for mark in marks if mark.kind == CLOSE and mark.depth == 1)
        if any(islice(items, MAX_SUBMISSIONS, None)):
            raise past_limit(MAX_SUBMISSIONS, "runs")


def _is_object(data: bytes) -> bool:
    start = _START.match(data)
    return bool(start and start[1])
