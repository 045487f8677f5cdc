"""Why a file cannot be imported, and what to bring instead."""

import re

from zoo.errors import InputError, bad_file
from zoo.importers.source import Source

_CONTAINERS = {
    b"PK\x03\x04": "a spreadsheet or a ZIP archive; save it as CSV or unpack it",
    b"\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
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
    r'(?m)^\{\s{0,99}"': "has text before its JSON; remove the lines above the first {",
}
_KNOWN = (
    "nvbench (JSON, CSV), benchdnn, TVM's benchmark table, Google Benchmark (JSON, CSV), "
    "pytest-benchmark, Triton's perf_report and Kernel Zoo's own documents"
)


def refuse_container(data: bytes) -> None:
    for signature, what in _CONTAINERS.items():
        if data.startswith(signature):
            raise bad_file(f"is {what}")


def explain(source: Source) -> InputError:
    if source.json.value is None:
        for pattern, cause in _LOOKALIKES.items():
            if re.search(pattern, source.text[:1_000_000]):
                return bad_file(cause)
    return InputError(
        f"the format was not recognised (a table needs its header row). Known are {_KNOWN}"
    )
