"""Google Benchmark's JSON."""

import re
from collections.abc import Iterator
from dataclasses import replace

from zoo.errors import excerpt
from zoo.importers.formats import _gbench
from zoo.importers.json_values import Node
from zoo.importers.names import program_name
from zoo.importers.runs import Source, ToolRun
from zoo.results import UNKNOWN, Commit, DeviceModel

NAME = "gbench-json"
TITLE = "Google Benchmark"

# Numbers on a row that are not counters.
_BOOKKEEPING = frozenset(
    {"family_index", "per_family_instance_index", "repetitions", "repetition_index"}
    | {"threads", "iterations", "real_time", "cpu_time"}
)
_TEXTS = ("name", "run_name", "label", "aggregate_name", "error_message", "skip_message")
_NUMBER = re.compile(r"(?i) *[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|nan|inf(inity)?) *")
# Entries that users commonly add to the context.
_COMMIT_KEY = re.compile(r"(git[_ -])?(commit([_ -](hash|id|sha))?|sha|revision)|git[_ -]hash")
_DEVICE_KEY = re.compile(r"(gpu|device)[_ -](name|model)|gpu")


def recognises(source: Source) -> bool:
    root = source.json
    if not root.has("benchmarks") or not isinstance(root["benchmarks"].value, list):
        return root.has("context", "benchmarks")
    return root.has("context") or next(root["benchmarks"].elements(), root).has("real_time")


def read(source: Source) -> Iterator[ToolRun]:
    context, benchmarks = source.json["context"], source.json["benchmarks"]
    entries = {key: str(value) for key, value in context.scalars().items()}
    lines = _told_apart(benchmarks, source)
    yield ToolRun(
        tool=_gbench.TOOL,
        rows=_gbench.rows(lines),
        kernel=program_name(entries.pop("executable", "")),
        date=entries.pop("date", None),
        device=DeviceModel(_entry(entries, _DEVICE_KEY, r"\D.*") or UNKNOWN),
        commit=Commit(_entry(entries, _COMMIT_KEY, r"[0-9a-f]{7,64}")),
        environment=entries,
    )


def _entry(entries: dict[str, str], key_form: re.Pattern[str], value_form: str) -> str | None:
    for key, value in entries.items():
        is_set = value.lower() not in ("true", "false", "on", "off", "yes", "no", "none")
        if is_set and key_form.fullmatch(key.lower()) and re.fullmatch(value_form, value):
            return entries.pop(key)
    return None


def _told_apart(benchmarks: Node, source: Source) -> Iterator[_gbench.GbenchLine]:
    """Benchmarks that were registered under one name become NAME, NAME #2 and so on.

    They are counted by name, as family_index itself moves with --benchmark_filter.
    """
    families: dict[str, dict[float | None, int]] = {}
    for index, row in enumerate(benchmarks.elements()):
        if line := _line(index, row, source):
            known = families.setdefault(line.name, {})
            number = known.setdefault(row["family_index"].number(), len(known) + 1)
            if number > 1:
                source.warn("benchmarks of one name were numbered in order, as in NAME #2")
                family, slash, arguments = line.name.partition("/")
                line = replace(line, name=f"{family} #{number}{slash}{arguments}")
            yield line


def _counters(row: Node, source: Source) -> Iterator[tuple[str, float]]:
    """A script that rewrote the file may have put the numbers in quotes."""
    for key, value in row.value.items():
        if key in _BOOKKEEPING or key in _TEXTS:
            continue
        if type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
            yield key, row[key].number() or 0.0
        elif isinstance(value, str) and value[:1].isdigit():
            source.warn(f'the counter "{excerpt(key)}" was left out where it is no plain number')


def _line(index: int, row: Node, source: Source) -> _gbench.GbenchLine | None:
    name, iterations = row["name"].name(), row["iterations"].count()
    aggregate = row["aggregate_name"].text() if row["run_type"].text() else None
    if aggregate in ("BigO", "RMS") or (not aggregate and _gbench.is_complexity(name, iterations)):
        return None
    if row["run_type"].text() == "aggregate" and not aggregate:
        aggregate = name.rpartition("_")[2]
    if aggregate:
        name = row["run_name"].text() or name.removesuffix(f"_{aggregate}")
    return _gbench.GbenchLine(
        place=f"benchmarks[{index}]",
        name=name,
        aggregate=aggregate,
        iterations=iterations,
        repetitions=row["repetitions"].count() or iterations,
        real_time=row["real_time"].number(),
        cpu_time=row["cpu_time"].number(),
        # Before the field existed, every time was in nanoseconds.
        time_unit=row["time_unit"].text().lower() or "ns",
        counters=dict(_counters(row, source)),
        failed=row["error_message"].text() or "failed" if row["error_occurred"].flag() else None,
        skipped=row["skip_message"].text() or "skipped" if row["skipped"].flag() else None,
    )
