"""Our own result documents, or a list of them. They are submissions already."""

from collections.abc import Iterator

from zoo import documents
from zoo.errors import InputError
from zoo.importers.source import Source
from zoo.results import RunResult
from zoo.validation import strict_json

NAME = "kernel-zoo"

# Any one will do, so that a document with a field missing is told which.
FIELDS = ("schema_version", "kernel_id", "runner_id", "overall", "ran_at")


def recognises(source: Source) -> bool:
    value = source.json.value
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and any(field in first for field in FIELDS)


def read(source: Source) -> Iterator[RunResult]:
    if not isinstance(source.json.value, list):
        yield documents.read(source.text)
        return
    for index, document in enumerate(strict_json.loads(source.text)):
        try:
            yield documents.accept(document)
        except InputError as error:
            raise error.within(f"[{index}]") from None
