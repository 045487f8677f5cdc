"""Our own result documents, or a list of them. They are submissions already."""

import re
from collections.abc import Iterator

from zoo import documents, validation
from zoo.errors import errors_in
from zoo.importers.runs import Source
from zoo.results import RunResult

NAME = "kernel-zoo"
TITLE = "Kernel Zoo's own documents"

# Any one will do, so that a document with a field missing is told which.
FIELDS = ("schema_version", "kernel_id", "runner_id", "overall", "ran_at")
MARK = re.compile(r'"(?:schema_version|kernel_id|test_case_id)"\s*:')


def recognises(source: Source) -> bool:
    return bool(_fields(source) & {*FIELDS})


def is_log_line(source: Source) -> bool:
    """A program that logs in JSON may name its kernel there too."""
    return len(_fields(source) & {*FIELDS, "cases"}) < 2


def _fields(source: Source) -> set[str]:
    first = source.json.first().value
    return set(first) if isinstance(first, dict) else set()


def read(source: Source) -> Iterator[RunResult]:
    if not isinstance(source.json.value, list):
        yield documents.read(source.text)
        return
    for index, document in enumerate(validation.loads(source.text)):
        with errors_in(f"[{index}]"):
            yield documents.accept(document)
