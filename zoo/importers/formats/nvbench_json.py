"""nvbench's JSON in its four layouts, which differ in where they have lists or objects."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import replace

from zoo.documents import MAX_SAMPLES
from zoo.errors import InputError, excerpt
from zoo.importers.formats import _nvbench
from zoo.importers.json_values import Node
from zoo.importers.names import axis_value, name_with_axes, plain_number, program_name
from zoo.importers.runs import Row, Source, ToolRun
from zoo.metrics import Metric
from zoo.results import UNKNOWN, DeviceModel, Scalar
from zoo.units import Hint

NAME = "nvbench-json"
TITLE = "nvbench"

_HINTS = {hint.value: hint for hint in Hint}
_ONE_SAMPLE = ("--profile", "--run-once")
_SAMPLE_FILE = "nv/json/bin:nv/cold/sample_times"
_TAGS_OF_OLD_NAMES = {
    "Number of Samples (Cold)": _nvbench.SAMPLES,
    "Average CPU Time (Cold)": _nvbench.CPU_TIME,
    "CPU Relative Standard Deviation (Cold)": _nvbench.CPU_NOISE,
    "Average GPU Time (Cold)": _nvbench.GPU_TIME,
    "GPU Relative Standard Deviation (Cold)": _nvbench.GPU_NOISE,
    "Element Throughput": _nvbench.ITEM_RATE,
    "Average Global Memory Throughput": _nvbench.BYTE_RATE,
    "Percent Peak Global Memory Throughput": _nvbench.UTILIZATION,
    "Average GPU Time (Batch)": _nvbench.BATCH_TIME,
    "Number of Samples (Batch)": _nvbench.BATCH_SAMPLES,
}


def recognises(source: Source) -> bool:
    root = source.json
    if root.has("devices") or root.has("meta", "benchmarks"):
        return True
    is_listed = root.has("benchmarks") and isinstance(root["benchmarks"].value, list)
    return is_listed and next(root["benchmarks"].elements(), root).has("axes")


def read(source: Source) -> Iterator[ToolRun]:
    meta = source.json["meta"]
    if flag := next((a.value for a in meta["argv"].elements() if a.value in _ONE_SAMPLE), None):
        source.warn(f"nvbench ran with {flag}, so its one sample of each case is no measurement")
    devices = {device["id"].number(): device for device in source.json["devices"].elements()}
    states: dict[float | None, list[tuple[Node, Node]]] = {}
    for benchmark in source.json["benchmarks"].elements():
        for _, state in _named(benchmark["states"]):
            states.setdefault(state["device"].number(), []).append((benchmark, state))
    for index, on_device in states.items():
        device = devices.get(index, Node(None))
        sm_version = device["sm_version"].count()
        environment = {
            "nvbench": meta["version"]["nvbench"]["git_version"].text(),
            "device_index": "" if index is None else f"{index:g}",
        }
        yield ToolRun(
            tool=_nvbench.TOOL,
            rows=(_row(benchmark, state, source) for benchmark, state in on_device),
            kernel=program_name(next(meta["argv"].elements(), Node(None)).text()),
            device=_device(device),
            arch=f"sm_{sm_version // 10}" if sm_version else UNKNOWN,
            environment={key: value for key, value in environment.items() if value},
        )


def _named(node: Node) -> Iterator[tuple[str, Node]]:
    """The members of an object, or of a list whose members carry their names."""
    if isinstance(node.value, dict):
        return node.entries()
    return ((member["name"].text(), member) for member in node.elements())


def _device(device: Node) -> DeviceModel:
    if not device["name"].text():
        return DeviceModel(UNKNOWN)
    return DeviceModel(
        device["name"].text(),
        kind="cuda",
        peak_bytes_per_s=float(device["global_memory_bus_bandwidth"].count()) or None,
        properties={k: v for k, v in device.scalars().items() if k not in ("id", "name")},
    )


def _row(benchmark: Node, state: Node, source: Source) -> Row:
    axes = {name: _axis(axis) for name, axis in _named(state["axis_values"])}
    name = name_with_axes(benchmark["name"].name(), axes)
    if state["is_skipped"].flag():
        reason = state["skip_reason"].text().strip() or "skipped"
        is_failure = reason.startswith("Unexpected error")
        return Row(name, failed=reason) if is_failure else Row(name, skipped=reason)
    # The first layout wrote percent until its default max_noise changed from 0.5 to 0.005.
    in_percent = state.has("description") and (state["max_noise"].number() or 0) >= 0.1
    summaries, sample_file = {}, None
    for title, summary in _named(state["summaries"]):
        tag, fields = _summary(title, summary)
        if tag == _SAMPLE_FILE:
            sample_file = fields
        elif metric := _metric(tag, fields, in_percent):
            summaries[tag] = metric
    row = _nvbench.row(name, summaries)
    return replace(row, samples=_samples(sample_file, row, source)) if sample_file else row


def _axis(axis: Node) -> Scalar:
    value = axis["value"]
    if axis["type"].text() not in ("int64", "float64") and isinstance(value.value, str):
        return value.value
    # Through text, as a double cannot hold every int64.
    if isinstance(exact := axis_value(str(value.value)), int):
        return exact
    number = value.number()
    return plain_number(math.nan if number is None else number)


def _summary(title: str, summary: Node) -> tuple[str, dict[str, Node]]:
    """The tag, and the fields under the names that the old layouts gave them."""
    if not summary.has("tag"):
        members = _named(summary["values"] if summary.has("values") else summary)
        fields = {name: member["value"] for name, member in members}
        return _TAGS_OF_OLD_NAMES.get(title, title), fields
    fields = {name: member["value"] for name, member in _named(summary["data"])}
    fields |= {"hint": summary["hint"], "description": summary["description"]}
    return summary["tag"].text(), fields | {"short_name": summary["name"]}


def _metric(tag: str, fields: dict[str, Node], in_percent: bool) -> Metric | None:
    value, hint, short_name, description = (
        fields.get(name, Node(None)) for name in ("value", "hint", "short_name", "description")
    )
    try:
        number = value.number()
    except InputError:
        # A user's own summary may be text.
        if isinstance(value.value, str) and not tag.startswith("nv/"):
            return None
        raise
    if number is None:
        return None
    kind = _HINTS.get(hint.text())
    number = number / 100 if in_percent and kind is Hint.PERCENTAGE else number
    return Metric(tag, number, kind, short_name.text() or None, description.text() or None)


def _samples(fields: dict[str, Node], row: Row, source: Source) -> list[float]:
    if source.side_files is None:
        source.warn("the samples are in side files, which only the import_results command reads")
        return []
    name = fields.get("filename", Node(None)).text()
    data = source.side_files(name)
    if data is None:
        source.warn("side files of samples were not found beside the file; it imports without them")
        return []
    if data and len(data) == 4 * fields.get("size", Node(None)).count():
        samples = memoryview(data).cast("f")
        is_finite = all(map(math.isfinite, samples))
        if is_finite and math.isclose(statistics.fmean(samples), row.time_s or 0, rel_tol=0.01):
            # A first thinning, which bounds the memory that many large side files take.
            return list(samples[:: max(len(samples) // (2 * MAX_SAMPLES), 1)])
    source.warn(f"{excerpt(name)} does not hold this run's samples and was left out")
    return []
