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
from zoo.errors import InputError, bad_file
from zoo.importers import json_values, unreadable
from zoo.importers.disk import Piece, pieces, read_beside
from zoo.importers.formats import kernel_zoo, triton
from zoo.importers.limits import MAX_JSON_VALUES, MAX_SUBMISSIONS, past_limit
from zoo.importers.nodes import Node
from zoo.importers.options import Options
from zoo.importers.recognising import JSON_FORMATS, TEXT_FORMATS, Format, recognise
from zoo.importers.source import OptionWarning, SideFiles, Source
from zoo.results import RunResult
from zoo.text import MAX_INPUT_BYTES, decode

MAX_WARNINGS = 20


@dataclass(frozen=True)
class Reading:
    format: str
    submissions: tuple[RunResult, ...]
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
    found: list[tuple[str, RunResult]] = []
    for line, data in parts:
        with _on_line(line):
            results = _read_piece(data, blank, _stem(file_name), options)
            found += islice(results, MAX_SUBMISSIONS + 1)
        if len(found) > MAX_SUBMISSIONS:
            raise past_limit(MAX_SUBMISSIONS, "runs")
    formats = dict.fromkeys(name for name, _ in found)
    if options.metric and triton.NAME not in formats:
        warn(OptionWarning.about("metric", "was not used: this format names its own units"))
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


def _stem(file_name: str) -> str:
    name = re.split(r"[/\\]", file_name)[-1]
    return "".join(filter(str.isprintable, name.rpartition(".")[0] or name)).strip()


def _read_piece(
    data: bytes, blank: Source, stem: str, options: Options
) -> Iterator[tuple[str, RunResult]]:
    if len(data) > MAX_INPUT_BYTES:
        raise bad_file(f"is larger than the limit of {MAX_INPUT_BYTES // 2**20} MiB")
    unreadable.refuse_container(data)
    whole = replace(blank, text=_in_lines(decode(data).lstrip("\ufeff")))
    if not json_values.is_json(whole.text):
        yield from _convert(whole, recognise(whole, TEXT_FORMATS), stem, options)
        return
    for value in json_values.values(whole.text, whole.warn):
        source = replace(whole, text=value.text, json=Node(value.parsed))
        with _on_line(value.line):
            if kernel_zoo.recognises(source):
                yield from ((kernel_zoo.NAME, found) for found in kernel_zoo.read(source))
            elif value.text.count(",") >= MAX_JSON_VALUES:
                raise past_limit(MAX_JSON_VALUES, "values")
            else:
                yield from _convert(source, recognise(source, JSON_FORMATS), stem, options)


def _in_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _convert(
    source: Source, format: Format | None, stem: str, options: Options
) -> Iterator[tuple[str, RunResult]]:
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
        raise bad_file(f"is in the format {format.NAME}, but holds no results")


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
