"""The way in: any importable file to submissions."""

from dataclasses import dataclass
from pathlib import Path

from zoo import documents, text
from zoo.errors import InputError
from zoo.importers.options import Options
from zoo.results import Submission


@dataclass(frozen=True)
class Reading:
    format: str
    submissions: tuple[Submission, ...]
    warnings: tuple[str, ...] = ()


def read(data: bytes, file_name: str = "", options: Options | None = None) -> Reading:
    """Recognise a file by its content. Opens nothing; errors leave the file's name to the caller."""
    content = text.decode(data)
    lines = [line for line in content.split("\n") if line.strip()]
    whole = len(lines) < 2 or not lines[0].rstrip().endswith("}")
    found = map(documents.read, [content] if whole else lines)
    return Reading("kernel-zoo", tuple(map((options or Options()).apply, found)))


def read_path(path: Path, options: Options | None = None) -> Reading:
    """Like `read`, with side files from the file's own folder. Errors name the file."""
    try:
        return read(text.read_file(path), path.name, options)
    except InputError as error:
        raise error.within(path) from None
