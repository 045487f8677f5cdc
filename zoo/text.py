"""Users' text: from bytes, for every reader of their files, and their names as they look."""

import json
import re
import unicodedata
from pathlib import Path

from zoo.errors import InputError

MAX_INPUT_BYTES = 32 * 2**20

_PLAIN = re.compile("[!-~]*")
# Latin, Greek and Cyrillic lie before it.
_FIRST_JOINED = "\u0590"
# Joiners and variation selectors; and letters and marks that draw nothing.
_JOINERS = re.compile("[\u200c\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef]+")
_BLANKS = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\uffa0]")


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


def decode(data: bytes, encoding: str | None = None) -> str:
    """By default UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    encoding = encoding or json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"the text encoding is not {encoding.upper()} (byte 0x{data[error.start]:02x} on line "
            f"{line}); save the file as UTF-8"
        ) from None


def visible(name: str) -> str:
    """A name as it looks: without characters that draw nothing, and with plain, single spaces."""
    if _PLAIN.fullmatch(name):
        return name
    joined = _JOINERS.sub(lambda run: run[0] if _joins(run) else "", name)
    drawn = (
        " " if letter.isspace() else letter
        for letter in _BLANKS.sub("", joined)
        if _JOINERS.match(letter) or unicodedata.category(letter) != "Cf"
    )
    return re.sub(" +", " ", unicodedata.normalize("NFC", "".join(drawn))).strip(" ")


def _joins(run: re.Match[str]) -> bool:
    """Whether it shapes the character before it, as in an emoji or a Persian word."""
    before = run.string[max(run.start() - 1, 0) : run.start()]
    return before >= _FIRST_JOINED and unicodedata.category(before)[0] in "LMS"


def natural_key(name: str) -> list[tuple[int, str]]:
    """Sorts level1_2 before level1_10."""
    parts = enumerate(re.split(r"([0-9]+)", name.casefold()))
    return [(len(n := part.lstrip("0")), n) if i % 2 else (0, part) for i, part in parts]
