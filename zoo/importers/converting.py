"""A file to result documents, for a server: all but a small one are read in a child process.

Parsed, a file may take hundreds of megabytes, which Python would not give back. This way a server's
worker holds one document at a time, and its other requests do not wait for the parser.
"""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

from zoo import documents
from zoo.errors import InputError
from zoo.importers.options import Options
from zoo.importers.reading import check_limits, read
from zoo.importers.summary import describe

SMALL_BYTES = 2**16

_CHILD = f"from {__name__} import answer_parent; answer_parent()"


@dataclass(frozen=True)
class Found:
    """One of a file's submissions, in short."""

    kernel: str
    implementation: str
    device: str
    timing: str
    case_count: int
    description: str


@dataclass(frozen=True)
class Contents:
    format: str
    warnings: tuple[str, ...]
    found: tuple[Found, ...]


@contextmanager
def converting(
    data: bytes, file_name: str, options: Options
) -> Iterator[tuple[Contents, Iterator[bytes]]]:
    """What the file holds, and a document for each submission. InputError as from `read`."""
    if len(data) <= SMALL_BYTES:
        yield _convert(data, file_name, options)
        return
    # Here, since the child takes a third of a second to start.
    check_limits(data)
    command, pipe = [sys.executable, "-P", "-c", _CHILD], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as child:
        assert child.stdin
        assert child.stdout
        try:
            with suppress(BrokenPipeError), child.stdin:
                pickle.dump((data, file_name, options), child.stdin)
            del data
            answers = child.stdout
            if not isinstance(contents := _receive(answers), Contents):
                raise InputError(*contents)
            yield contents, (_receive(answers) for _ in contents.found)
        finally:
            child.kill()


def answer_parent() -> None:
    try:
        contents, bodies = _convert(*pickle.load(sys.stdin.buffer))
    except InputError as error:
        _send(error.problems)
        return
    for answer in chain([contents], bodies):
        _send(answer)


def _convert(data: bytes, file_name: str, options: Options) -> tuple[Contents, Iterator[bytes]]:
    reading = read(data, file_name, options)
    found = tuple(
        Found(
            s.kernel_id, s.implementation.name, s.device.name, s.timing, len(s.cases), describe(s)
        )
        for s in reading.submissions
    )
    bodies = (documents.dumps(submission).encode() for submission in reading.submissions)
    return Contents(reading.format, reading.warnings, found), bodies


def _send(answer: object) -> None:
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _receive(answers: IO[bytes]) -> Any:
    try:
        return pickle.load(answers)
    except (EOFError, pickle.UnpicklingError):
        raise InputError(
            "is more than the server could read, perhaps for lack of memory; "
            "import it with the import_results command"
        ) from None
