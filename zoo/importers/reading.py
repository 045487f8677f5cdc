"""The way in: any importable file to submissions."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from zoo import documents
from zoo.errors import InputError
from zoo.importers import json_values, large_json, unreadable
from zoo.importers.disk import Piece, pieces, read_beside
from zoo.importers.formats import kernel_zoo, triton
from zoo.importers.limits import MAX_SUBMISSIONS, past_limit
from zoo.importers.nodes import Node
from zoo.importers.options import Options
from zoo.importers.recognising import JSON_FORMATS, TEXT_FORMATS, Format, recognise
from zoo.importers.source import SideFiles, Source
from zoo.results import Submission
from zoo.strict_json import as_utf8
from zoo.text import MAX_INPUT_BYTES, decode

MAX_WARNINGS = 20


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


def check_limits(data: bytes) -> None:
    """The part of `read` that finds most input past a limit, quickly and in little memory."""
    for line, piece in _cut_if_large([(None, data)]):
        with _on_line(line):
            if _is_large_document(piece):
                documents.read_in_parts(piece)
            elif large_json.is_large(piece):
                _check_json(piece)
            # One wide character would double the text's size, and no count rises without them.
            elif not json_values.is_json(text := _in_lines(piece.decode("ascii", "ignore"))):
                source = Source(text=text, json=Node(None), warn=lambda warning: None)
                if format := recognise(source, TEXT_FORMATS):
                    format.check_limits(text)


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
    if _is_large_document(data):
        yield kernel_zoo.NAME, documents.read(data)
        return
    if large_json.is_large(data):
        _check_json(data)
    whole = replace(blank, text=_in_lines(decode(data).lstrip("\ufeff")))
    if not json_values.is_json(whole.text):
        if format := recognise(whole, TEXT_FORMATS):
            format.check_limits(whole.text)
        yield from _convert(whole, format, stem, options)
        return
    for value in json_values.values(whole.text, whole.warn):
        source = replace(whole, text=value.text, json=Node(value.parsed))
        with _on_line(value.line):
            if kernel_zoo.recognises(source):
                yield from ((kernel_zoo.NAME, found) for found in kernel_zoo.read(source))
            else:
                yield from _convert(source, recognise(source, JSON_FORMATS), stem, options)


def _is_large_document(data: bytes) -> bool:
    """Our own reader takes one a few cases at a time."""
    return large_json.is_large(data) and large_json.is_object_with(data, kernel_zoo.FIELDS)


def _check_json(data: bytes) -> None:
    large_json.check_limits(data)
    for format in JSON_FORMATS:
        format.check_limits(data)


def _in_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _convert(
    source: Source, format: Format | None, stem: str, options: Options
) -> Iterator[tuple[str, Submission]]:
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
