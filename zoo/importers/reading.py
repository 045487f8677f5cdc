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
from zoo.importers import json_values, unreadable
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
from zoo.text import MAX_INPUT_BYTES, decode

MAX_WARNINGS = 20


class Format(Protocol):
    """The shape of a module in formats/."""

    NAME: str

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Iterable[Run]: ...


_JSON_FORMATS: tuple[Format, ...] = (nvbench_json, pytest_benchmark, gbench_json)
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
    for line, data in parts:
        with _on_line(line):
            results = _read_file(replace(blank, text=_text(data)), _stem(file_name), options)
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


def _text(data: bytes) -> str:
    if len(data) > MAX_INPUT_BYTES:
        raise InputError(f"is larger than the limit of {MAX_INPUT_BYTES // 2**20} MiB")
    unreadable.refuse_container(data)
    return decode(data).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _stem(file_name: str) -> str:
    name = re.split(r"[/\\]", file_name)[-1]
    return "".join(filter(str.isprintable, name.rpartition(".")[0] or name)).strip()


def _read_file(whole: Source, stem: str, options: Options) -> Iterator[tuple[str, Submission]]:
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
    # Of the text, so that the same file saved on Windows is still the same.
    sha256 = hashlib.sha256(source.text.strip().encode(errors="surrogatepass")).hexdigest()
    is_empty = True
    for run in format.read(source):
        undated = replace(run, date=None) if options.ran_at else run
        submission = undated.submission(stem, format.NAME, sha256, source.warn)
        if submission.cases:
            is_empty = False
            yield format.NAME, submission
    if is_empty:
        raise InputError(f"is in the format {format.NAME}, but holds no results")
