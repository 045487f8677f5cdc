"""All that the importers read from disk. The server calls none of it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

from zoo.errors import InputError
from zoo.text import MAX_INPUT_BYTES, read_file

# A whole file, or one line of it with its number.
Piece = tuple[int | None, bytes]


def pieces(path: Path) -> Iterator[Piece]:
    """The file. JSON Lines come by line when they are long, as the limit is on one document."""
    if not _is_long_json_lines(path):
        yield None, read_file(path)
        return
    with path.open("rb") as file:
        lines = iter(partial(file.readline, MAX_INPUT_BYTES + 1), b"")
        yield from ((number, line) for number, line in enumerate(lines, start=1) if line.strip())


def _is_long_json_lines(path: Path) -> bool:
    with suppress(OSError):
        if path.stat().st_size > MAX_INPUT_BYTES:
            with path.open("rb") as file:
                first = file.readline(MAX_INPUT_BYTES)
            return b'"kernel_id"' in first and first.endswith((b"}\n", b"}\r\n"))
    return False


def read_beside(result_file: Path, written_name: str) -> bytes | None:
    """A side file, also after the results were moved or renamed, but never outside their folder."""
    folder = result_file.parent.resolve()
    written = PurePosixPath(written_name.replace("\\", "/"))
    own_folder = f"{result_file.name}-bin"
    for parts in ((own_folder, written.name), written.parts, written.parts[-2:]):
        try:
            path = folder.joinpath(*parts).resolve()
            if path.is_relative_to(folder) and path.suffix == ".bin" and path.is_file():
                return read_file(path)
        except (InputError, OSError, RuntimeError, ValueError):
            continue
    return None
