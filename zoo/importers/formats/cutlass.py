"""The CSV of the CUTLASS profiler, alone or at the end of its console output."""

import re
from collections.abc import Iterator

from zoo.errors import excerpt
from zoo.importers import cells
from zoo.importers.names import CaseName, name_with_axes
from zoo.importers.runs import Row, Source, ToolRun
from zoo.importers.tables import (
    REMARKS,
    DelimitedTable,
    TableLayout,
    TableRow,
    find_delimiter,
    read_tables,
)
from zoo.metrics import Metric
from zoo.units import Hint

NAME = "cutlass-csv"
TITLE = "the CUTLASS profiler"

_CHECKED = "imported; verified by the CUTLASS profiler"
_FIXED = ("problem", "provider", "operationkind", "operation", "disposition", "status")
_MEASURED = ("bytes", "flops", "flops/byte", "gb/s", "gflops")
# What the operation's name already says.
_COMPILED_IN = re.compile(
    r"(cta|cluster|warps|inst)_.*|stages|op_class|accum|m(in|ax)_cc|gemm_kind|iterator_algorithm"
    r"|eq_gemm_provider"
)
# How an operation is launched, with the defaults. These are no part of the problem.
_SETTINGS = {
    "split_k_mode": "serial",
    "split_k_slices": "1",
    "raster_order": "heuristic",
    "swizzle_size": "1",
    "use_pdl": "false",
    "enable_sm90_mixed_dtype_shuffle_test": "false",
}
_DISPOSITIONS = (
    *("passed", "failed", "incorrect", "not_verified", "not_run", "not_supported"),
    *("invalid_problem", "invalid", ""),
)
_CANNOT_RUN = re.compile(r"not_supported|invalid_problem|misaligned|arch_mismatch|insufficient")
# The profiler's "GB/s" are GiB/s.
_RATES = (
    ("gflops", "flops_per_s", 1e9, Hint.ITEM_RATE),
    ("gb/s", "bytes_per_s", 2**30, Hint.BYTE_RATE),
)


def _is_measured(key: str) -> bool:
    return key in _MEASURED or re.fullmatch(r"runtime(_\d+)?", key) is not None


_LAYOUT = TableLayout(
    is_header=lambda keys: {"provider", "operationkind", "operation", "runtime"} <= set(keys),
    is_measured=_is_measured,
    fewest_cells=6,
    mark="operationkind",
)


def recognises(source: Source) -> bool:
    return find_delimiter(source.text, _LAYOUT) is not None


def read(source: Source) -> Iterator[ToolRun]:
    rows: dict[str, list[Row]] = {}
    for table in read_tables(source, _LAYOUT):
        axes = _axes(table, source)
        for record in table.records:
            given = [c for c in axes if record.cells[c].lower() not in ("", "invalid")]
            kind = record.text(table.column("operationkind"))
            name = name_with_axes(kind, {table.header[c]: cells.axis(record, c) for c in given})
            rows.setdefault(_implementation(record, axes), []).append(_row(name, record))
    for implementation, own in rows.items():
        yield ToolRun(
            tool="cutlass-profiler",
            rows=own,
            implementation=implementation,
            accept_reason="imported; the CUTLASS profiler gives each case's verdict",
        )


def _axes(table: DelimitedTable, source: Source) -> list[int]:
    """The problem's columns and the user's tags, and any column that a flag splits by."""
    return [
        column
        for column, key in enumerate(table.keys)
        if (key in source.parts and key != "operationkind")
        or not (
            key in ("", *_FIXED, *_SETTINGS, *REMARKS)
            or _is_measured(key)
            or _COMPILED_IN.fullmatch(key)
        )
    ]


def _implementation(record: TableRow, axes: list[int]) -> str:
    """Another provider's row bears the name of the CUTLASS operation that it was run beside."""
    table = record.table
    provider = record.text(table.column("provider"))
    operation = record.name(table.column("operation"))
    if provider.lower() not in ("cutlass", ""):
        return provider
    settings = dict(_SETTINGS)
    if "_0x0x1" in operation:  # the cluster's shape is chosen at the launch
        settings |= {key: "" for key in table.keys if key.startswith("cluster_")}
    chosen = [
        f"{key}={value}"
        for key, default in settings.items()
        if (column := table.column(key)) is not None and column not in axes
        if (value := str(cells.axis(record, column)).lower()) not in ("", default)
    ]
    return " ".join([operation, *chosen])


def _row(name: CaseName, record: TableRow) -> Row:
    table = record.table
    verdict, status = (record.text(table.column(key)).lower() for key in ("disposition", "status"))
    if verdict not in _DISPOSITIONS:
        raise record.error(table.column("disposition"), f'"{excerpt(verdict)}" is no disposition')
    reason = excerpt(f"disposition {verdict}, status {status}")
    if _CANNOT_RUN.search(f"{verdict} {status}") and verdict != "incorrect":
        return Row(name, skipped=reason)
    if verdict in ("failed", "incorrect") or status not in ("success", ""):
        return Row(name, failed=reason)
    if not (time_ms := record.time(table.column("runtime"))):
        return Row(name, skipped=f"not timed: {reason}")
    metrics = [
        Metric(metric, value * scale, hint)
        for key, metric, scale, hint in _RATES
        if (value := record.number(table.column(key)))
    ]
    passed = _CHECKED if verdict == "passed" else None
    return Row(name, time_s=time_ms / 1e3, metrics=metrics, passed=passed)
