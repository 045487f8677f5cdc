"""Why a file cannot be imported, and what to bring instead."""

import re

from zoo.errors import InputError, bad_file, some_of
from zoo.importers.recognising import known_formats
from zoo.importers.source import Source

_CONTAINERS = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted workbook; save it as .xlsx or CSV",
    b"\x1f\x8b": "compressed with gzip; unpack it",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it",
}
_LOOKALIKES = {
    r"\A\s*\Z": "is empty",
    r"\x00": "holds NUL characters, so it is binary or in an unknown encoding",
    r"(?m)^# Benchmark Results": "is nvbench's Markdown; run with --json FILE or --csv FILE",
    r"(?m)^Benchmark +Time +CPU": (
        "is Google Benchmark's console output; run with --benchmark_out=FILE"
    ),
    r"(?m)^Name \(time in": "is pytest-benchmark's console output; run with --benchmark-json=FILE",
    r"(?m)^ +Section: GPU Speed Of Light|^==PROF==": (
        "is Nsight Compute's output without a table; run ncu with --csv"
    ),
    r"(?m)^ *Time ?\(%\) +Total Time": "is a summary by nsys; run nsys stats with --format csv",
    r'(?m)^\{\s{0,99}"': "has text before its JSON; remove the lines above the first {",
}


def refuse_container(data: bytes) -> None:
    for signature, what in _CONTAINERS.items():
        if data.startswith(signature):
            raise bad_file(f"is {what}")


def lookalike(source: Source) -> InputError | None:
    """For text that a tool wrote, but not in the form that can be read."""
    for pattern, cause in _LOOKALIKES.items():
        if re.search(pattern, source.text[:1_000_000]):
            return bad_file(cause)
    return None


def explain(source: Source) -> InputError:
    value = source.json.value
    if value is None and (error := lookalike(source)):
        return error
    if value is not None:
        first = source.json.first().value
        keys = f" with the keys {some_of(list(first))}" if isinstance(first, dict) and first else ""
        what = f"it is JSON{keys}, which no known tool writes"
    elif re.search(r"[,;\t] *[-+.]?\d", source.text[:1000].partition("\n")[0]):
        what = (
            "the first row holds numbers; a table needs a header row of names, such as "
            "kernel,N,time_ms. If those numbers are sizes, give each a row, and them a column"
        )
    else:
        what = "it is neither JSON nor a table with commas, semicolons or tabs, or in Markdown"
    return InputError(f"the format was not recognised: {what}. Known are {known_formats()}")
