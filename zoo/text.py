"""Bytes to text, for every reader of users' files."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

from zoo.errors import InputError

MAX_INPUT_BYTES = 32 * 2**20


def read_file(path: Path, limit: int = MAX_INPUT_BYTES) -> bytes:
    """A file's content. Errors leave it to the caller to name the file."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(f"is larger than the limit of {limit // 2**20} MiB")
    return data


def lines_of(text: str) -> Iterator[str]:
    """With their line feeds. In parts, as StringIO copies its text at four bytes a character."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + 2**16) + 1 or len(text)
        yield from io.StringIO(text[start:end])
        start = end


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"the text encoding is not {encoding.upper()} (byte 0x{data[error.start]:02x} on line "
            f"{line}); save the file as UTF-8"
        ) from None
