"""A file to result documents, for a server: it is read in a child process.

Even a small file may take gigabytes and minutes to read. The child has a limit on both, and the
server's other requests do not wait for it.
"""

import gc
import pickle
import resource
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

from zoo import documents
from zoo.errors import InputError, bad_file
from zoo.importers.options import ColumnReading, Options
from zoo.importers.reading import TEXT_FORMATS, describe, read
from zoo.results import RunResult, Status

MEMORY_LIMIT_BYTES = 900 * 2**20
# Of processor time, so that a busy server refuses no more than an idle one.
TIME_LIMIT_S = 13

_CHILD = f"from {__name__} import answer_parent; answer_parent()"
# A worker's threads take turns, which bounds the memory of its children.
_one_child = threading.Lock()


@dataclass(frozen=True)
class Found:
    """One of a file's submissions, in short."""

    kernel: str
    implementation: str
    device: str
    timing: str
    case_ids: frozenset[str]
    is_checked: bool
    is_imported: bool
    description: str


@dataclass(frozen=True)
class ImportSummary:
    format: str
    warnings: tuple[str, ...]
    found: tuple[Found, ...]
    columns: tuple[ColumnReading, ...]
    hints: tuple[str, ...]

    @property
    def is_table(self) -> bool:
        return any(self.format == format.NAME for format in TEXT_FORMATS)


@contextmanager
def converting(
    data: bytes, file_name: str, options: Options
) -> Iterator[tuple[ImportSummary, Iterator[bytes]]]:
    """What the file holds, and a document for each submission. InputError as from `read`."""
    command, pipe = [sys.executable, "-P", "-c", _CHILD], subprocess.PIPE
    with _one_child, subprocess.Popen(command, stdin=pipe, stdout=pipe) as child:
        assert child.stdin
        assert child.stdout
        try:
            with suppress(BrokenPipeError), child.stdin:
                pickle.dump((MEMORY_LIMIT_BYTES, TIME_LIMIT_S), child.stdin)
                pickle.dump((data, file_name, options), child.stdin)
            del data
            answers = child.stdout
            if not isinstance(contents := _receive(answers), ImportSummary):
                raise InputError(*contents)
            yield contents, (_receive(answers) for _ in contents.found)
        finally:
            child.kill()


def answer_parent() -> None:
    memory_bytes, time_s = pickle.load(sys.stdin.buffer)
    # Either call fails only if the limit is lower already, or the system has no such limit.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_CPU, (time_s, time_s))
    # Reading makes millions of objects that stay, and the collector would go over them in vain.
    gc.disable()
    try:
        # Storing a document checks its cases, and doing that here too took a third of the time.
        reading = read(*pickle.load(sys.stdin.buffer), check_cases=False)
        found = tuple(map(_found, reading.submissions))
        summary = ImportSummary(
            reading.format, reading.warnings, found, reading.columns, reading.hints
        )
        # All or none, so that a file past a limit is not stored in part.
        answers: list[object] = [summary, *map(_body, reading.submissions)]
    except InputError as error:
        answers = [error.problems]
    except MemoryError:
        return
    for answer in answers:
        _send(answer)


def _found(run: RunResult) -> Found:
    return Found(
        run.kernel_id,
        run.implementation.name,
        run.device.name,
        run.timing,
        case_ids=frozenset(case.id for case in run.cases),
        is_checked=all(case.status is not Status.UNCHECKED for case in run.cases),
        is_imported=run.imported is not None,
        description=describe(run),
    )


def _body(run: RunResult) -> bytes:
    try:
        return documents.dumps(run).encode()
    except ValueError:
        documents.validate(run)  # names the number that JSON cannot hold
        raise


def _send(answer: object) -> None:
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _receive(answers: IO[bytes]) -> Any:
    try:
        return pickle.load(answers)
    except (EOFError, pickle.UnpicklingError):
        raise bad_file(
            f"is more than the server could read in {TIME_LIMIT_S} s and "
            f"{MEMORY_LIMIT_BYTES // 2**20} MiB of memory; import it with the import_results "
            f"command, which takes up to {documents.MAX_CASES:,} cases a run"
        ) from None
