"""The way in: any importable file to submissions."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Protocol

from zoo import documents
from zoo.errors import InputError
from zoo.importers import json_values, large_json, unreadable
from zoo.importers.disk import Piece, pieces, read_beside
from zoo.importers.formats import (
    benchdnn,
    gbench_csv,
    gbench_json,
    kernel_zoo,
    nvbench_csv,
    nvbench_json,
    pytest_benchmark,
    triton,
    tvm,
)
from zoo.importers.limits import MAX_SUBMISSIONS, past_limit
from zoo.importers.nodes import Node
from zoo.importers.options import Options
from zoo.importers.runs import Run
from zoo.importers.source import SideFiles, Source
from zoo.results import Submission
from zoo.strict_json import as_utf8
from zoo.text import MAX_INPUT_BYTES, decode

MAX_WARNINGS = 20


class Format(Protocol):
    """The shape of a module in formats/."""

    NAME: str

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Iterable[Run]: ...


class JsonFormat(Format, Protocol):
    def refuse_oversized(self, data: bytes) -> None:
        """From a look at the text of any large value, which is not yet parsed or recognised."""


_JSON_FORMATS: tuple[JsonFormat, ...] = (nvbench_json, pytest_benchmark, gbench_json)
# Triton's table has no mark of its own, so it comes last.
_TEXT_FORMATS: tuple[Format, ...] = (nvbench_csv, gbench_csv, tvm, benchdnn, triton)


@dataclass(frozen=True)
class Reading:
    format: str
    submissions: tuple[Submission, ...]
    warnings: tuple[str, ...] = ()


def read(data: bytes, file_name: str = "", options: Options | None = None) -> Reading:
    """Recognise a file by its content. The name only gives defaults, and nothing is opened."""
    return _read([(None, data)], file_name, options or Options(), side_files=None)


def read_path(path: Path, options: Options | None = None) -> Reading:
    """Like `read`, with side files from the file's own folder. Errors name the file."""
    try:
        return _read(pieces(path), path.name, options or Options(), partial(read_beside, path))
    except InputError as error:
        raise error.within(path) from None


def _read(
    parts: Iterable[Piece], file_name: str, options: Options, side_files: SideFiles | None
) -> Reading:
    warnings: dict[str, None] = {}
    warn = partial(_note, warnings)
    blank = Source(
        text="",
        json=Node(None),
        warn=warn,
        metric=options.metric,
        branch=options.branch,
        side_files=side_files,
    )
    found: list[tuple[str, Submission]] = []
    for line, data in _cut_if_large(parts):
        with _on_line(line):
            results = _read_piece(data, blank, _stem(file_name), options)
            found += islice(results, MAX_SUBMISSIONS + 1)
        if len(found) > MAX_SUBMISSIONS:
            raise past_limit(MAX_SUBMISSIONS, "runs")
    formats = dict.fromkeys(name for name, _ in found)
    if options.metric and triton.NAME not in formats:
        warn("--metric was not used: this format names its own units")
    submissions = tuple(options.apply([submission for _, submission in found], warn))
    for (name, _), submission in zip(found, submissions, strict=True):
        if name != kernel_zoo.NAME:
            documents.validate(submission)
    return Reading(", ".join(formats), submissions, tuple(warnings))


def _note(warnings: dict[str, None], warning: str) -> None:
    is_too_many = warning not in warnings and len(warnings) >= MAX_WARNINGS
    warnings["more warnings were left out" if is_too_many else warning] = None


@contextmanager
def _on_line(line: int | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise (error.within(f"line {line}") if line else error) from None


def _cut_if_large(parts: Iterable[Piece]) -> Iterator[Piece]:
    for line, written in parts:
        with _on_line(line):
            if len(written) > MAX_INPUT_BYTES:
                raise InputError(f"is larger than the limit of {MAX_INPUT_BYTES // 2**20} MiB")
            unreadable.refuse_container(written)
            data = as_utf8(written)
            yield from large_json.cut(line, data) if large_json.is_large(data) else [(line, data)]


def _stem(file_name: str) -> str:
    name = re.split(r"[/\\]", file_name)[-1]
    return "".join(filter(str.isprintable, name.rpartition(".")[0] or name)).strip()


def _read_piece(
    data: bytes, blank: Source, stem: str, options: Options
) -> Iterator[tuple[str, Submission]]:
    if large_json.is_large(data):
        if large_json.is_object_with(data, kernel_zoo.FIELDS):
            # Our own reader takes it a few cases at a time.
            yield kernel_zoo.NAME, documents.read(data)
            return
        large_json.refuse_oversized(data)
        for format in _JSON_FORMATS:
            format.refuse_oversized(data)
    text = decode(data).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    whole = replace(blank, text=text)
    if not json_values.is_json(whole.text):
        yield from _convert(whole, _TEXT_FORMATS, stem, options)
        return
    for value in json_values.values(whole.text, whole.warn):
        source = replace(whole, text=value.text, json=Node(value.parsed))
        with _on_line(value.line):
            if kernel_zoo.recognises(source):
                yield from ((kernel_zoo.NAME, found) for found in kernel_zoo.read(source))
            else:
                yield from _convert(source, _JSON_FORMATS, stem, options)


def _convert(
    source: Source, formats: Iterable[Format], stem: str, options: Options
) -> Iterator[tuple[str, Submission]]:
    format = next((format for format in formats if format.recognises(source)), None)
    if format is None:
        raise unreadable.explain(source)
    sha256, is_empty = "", True
    for run in format.read(source):
        # Of the text, so that the same file saved on Windows is still the same.
        sha256 = sha256 or _sha256(source.text.strip())
        undated = replace(run, date=None) if options.ran_at else run
        submission = undated.submission(stem, format.NAME, sha256, source.warn)
        if submission.cases:
            is_empty = False
            yield format.NAME, submission
    if is_empty:
        raise InputError(f"is in the format {format.NAME}, but holds no results")


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
