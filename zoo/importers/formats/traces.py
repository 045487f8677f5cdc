"""The traces of FlashInfer-Bench and SOL-ExecBench: a line for each solution and workload."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from zoo.errors import bad_file, errors_in, excerpt
from zoo.importers import json_values
from zoo.importers.json_values import Node
from zoo.importers.names import CaseName, case_id, name_with_axes, plain_number
from zoo.importers.runs import Row, Source, ToolRun, seconds
from zoo.metrics import Metric
from zoo.results import UNKNOWN, DeviceModel

NAME = "trace-jsonl"
TITLE = "FlashInfer-Bench and SOL-ExecBench traces"

_CHECKED = "imported; checked against the definition's reference"
_MARKS = (re.compile(r'"definition"\s*:\s*"'), re.compile(r'"workload"\s*:\s*\{'))


def recognises(source: Source) -> bool:
    is_marked = all(mark.search(source.text) for mark in _MARKS)
    return is_marked and json_values.first_value(source.text).first().has("definition", "workload")


def read(source: Source) -> Iterator[ToolRun]:
    runs: dict[tuple[str, str, str, tuple[tuple[str, str], ...]], list[tuple[Row, str]]] = {}
    for place, trace in _traces(source):
        with errors_in(place):
            if (evaluation := trace["evaluation"]).value is None:
                continue
            environment = evaluation["environment"]
            libraries = tuple(sorted((k, str(v)) for k, v in environment["libs"].scalars().items()))
            names = trace["definition"].name(), trace["solution"].name()
            # The first traces call it "device".
            hardware = environment["hardware"].text() or environment["device"].text()
            dated = _row(_name(trace["workload"]), evaluation), evaluation["timestamp"].text()
            runs.setdefault((*names, hardware, libraries), []).append(dated)
    if not runs:
        raise bad_file("lists workloads, but no evaluation of a solution; import_kernels reads it")
    for (definition, solution, hardware, libraries), run in runs.items():
        yield ToolRun(
            tool="flashinfer-bench",
            rows=_labelled_apart([row for row, _ in run]),
            kernel=definition,
            implementation=solution,
            device=DeviceModel(hardware or UNKNOWN),
            date=max(date for _, date in run),
            environment=dict(libraries),
            accept_reason=_CHECKED,
        )


def _traces(source: Source) -> Iterator[tuple[str, Node]]:
    for value in json_values.values(source.text, source.warn):
        root = value.root
        for trace in root.elements() if isinstance(root.value, list) else [root]:
            yield value.place, trace


def _name(workload: Node) -> CaseName:
    """Workloads with the same axes may differ in their data, so the id is the uuid."""
    axes = {
        name: plain_number(value) if isinstance(value, float) else value
        for name, value in workload["axes"].scalars().items()
    }
    by_axes, uuid = name_with_axes("", axes), workload["uuid"].text()
    return replace(by_axes, id=case_id(uuid)) if uuid else by_axes


def _labelled_apart(rows: list[Row]) -> Iterator[Row]:
    counts = Counter(label for label, _ in {(row.name.label, row.name.id) for row in rows})
    for row in rows:
        name = replace(row.name, label=f"{row.name.label} ({row.name.id[:8]})")
        yield replace(row, name=name) if counts[row.name.label] > 1 else row


def _row(name: CaseName, evaluation: Node) -> Row:
    status, performance = evaluation["status"].name().upper(), evaluation["performance"]
    if status == "INVALID_REFERENCE":
        return Row(name, skipped="the definition's reference did not run")
    absolute, relative = (
        error if error is not None and 0 <= error < math.inf else None
        for kind in ("absolute", "relative")
        for error in [evaluation["correctness"][f"max_{kind}_error"].number()]
    )
    row = Row(name, max_abs_err=absolute, max_rel_err=relative)
    if status != "PASSED":
        # The log is left out, as it holds the paths of the machine that built the solution.
        return replace(row, failed=excerpt(status))
    if not performance["latency_ms"].number():
        return replace(row, skipped="passed, but was not timed")
    metrics = []
    if performance["reference_latency_ms"].number():
        metrics.append(
            seconds("reference_time_s", performance["reference_latency_ms"].time() / 1e3)
        )
        metrics.append(Metric("speedup", performance["speedup_factor"].number() or math.nan))
    time_s = performance["latency_ms"].time() / 1e3
    return replace(row, time_s=time_s, metrics=metrics, passed=_CHECKED)
