"""github-action-benchmark: a project's history in data.js, or one run in its custom format."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypeVar

from zoo.errors import InputError, bad_file, excerpt
from zoo.importers import cells, json_values
from zoo.importers.formats import _gbench
from zoo.importers.headings import speed_unit
from zoo.importers.json_values import Node
from zoo.importers.runs import Row, Source, ToolRun
from zoo.results import Commit

NAME = "github-action-benchmark"
TITLE = NAME

_T = TypeVar("_T")

_SCRIPT = re.compile(r"\s*window\.BENCHMARK_DATA\s*=")
_MARK = re.compile(r'"(?:benches|unit)"\s*:')
_ADDRESS = re.compile(r"<?[^\s<>@]{1,64}@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}>?")
# The tools whose range is a standard deviation. The others' is a margin or a width.
_DEVIATING = ("catch2", "benchmarkdotnet")


def recognises(source: Source) -> bool:
    if _SCRIPT.match(source.text):
        return True
    root = json_values.first_value(source.text) if _MARK.search(source.text) else Node(None)
    if isinstance(root.value, list):
        return root.first().has("name", "unit", "value")
    return root.has("entries", "lastUpdate")


def read(source: Source) -> Iterator[ToolRun]:
    for root in _roots(source):
        if isinstance(root.value, list):
            if not (rows := _rows(root, "", source)):
                raise bad_file("holds no value whose unit is a time or a rate, such as ns or ops/s")
            yield ToolRun(tool=NAME, rows=rows)
        else:
            yield from _history(root, source)


def _roots(source: Source) -> Iterator[Node]:
    text = source.text
    if script := _SCRIPT.match(text):
        # Blanked, so that an error gives the file's own line and column.
        text = re.sub(r"\S", " ", script[0]) + text[script.end() :].rstrip().removesuffix(";")
    return (value.root for value in json_values.values(text, source.warn))


def _history(root: Node, source: Source) -> Iterator[ToolRun]:
    project = root["repoUrl"].text().rstrip("/").rpartition("/")[2]
    for suite, entries in root["entries"].entries():
        # "Benchmark" is what the action calls a suite that was given no name.
        kernel = project if suite == "Benchmark" and project else suite
        runs = [
            (entry, _rows(entry["benches"], entry["tool"].text(), source))
            for entry in entries.elements()
        ]
        cases = [{row.name.id for row in rows} for _, rows in runs if rows]
        if cases and cases[0] != cases[-1]:
            source.warn(
                f'"{excerpt(suite)}" ends with other cases than it began with; to rank the last '
                "ones, adopt them with --adopt-cases or on the kernel's Settings page"
            )
        for entry, rows in runs:
            yield ToolRun(
                tool=NAME,
                rows=rows,
                kernel=kernel,
                implementation=project or suite,
                date=_date(entry["date"]),
                commit=_commit(entry["commit"]),
                text=json.dumps([entry["date"].value, entry["benches"].value], sort_keys=True),
            )


def _date(epoch_ms: Node) -> str:
    try:
        return datetime.fromtimestamp(epoch_ms.time() / 1e3, UTC).isoformat()
    except (OverflowError, OSError, ValueError):
        raise epoch_ms.error("is not a date in milliseconds") from None


def _commit(commit: Node) -> Commit:
    """With no e-mail address, even one that stands in the subject or for the author's name."""
    if not commit["id"].text():
        return Commit()
    subject, author = (
        _ADDRESS.sub("", text.partition("\n")[0][:1000]).strip() or None
        for text in (commit["message"].text(), commit["author"]["name"].text())
    )
    return Commit(
        commit["id"].text(),
        url=commit["url"].text() or None,
        time=commit["timestamp"].zoned_time(),
        subject=subject,
        author=author,
    )


def _rows(benches: Node, tool: str, source: Source) -> list[Row]:
    if tool == "googlecpp":
        return list(_gbench.rows(_readable(benches, _gbench_line, source)))
    return _readable(benches, lambda bench: _row(bench, tool, source), source)


def _readable(benches: Node, read_one: Callable[[Node], _T | None], source: Source) -> list[_T]:
    """The action stores whatever it parsed, and nobody mends a history of years for one value."""
    found = []
    for bench in benches.elements():
        try:
            found.append(read_one(bench))
        except InputError as error:
            source.warn(f"a value was left out: {error}")
    return [each for each in found if each is not None]


def _row(bench: Node, tool: str, source: Source) -> Row | None:
    # Go's further figures may follow a tab.
    written = bench["unit"].text().partition("\t")[0].strip()
    if (unit := speed_unit(written)) is None:
        source.warn(f'values in "{excerpt(written)}" were left out, as that is no time or rate')
        return None
    name, value = _gbench.case_name(bench["name"].name()), bench["value"].number()
    row = cells.measured(name, str(value), value, unit, 0.0, source.warn)
    noise = _noise(str(bench["range"].value), tool, value)
    # The action drops the unit of a range, which Catch2 may have written in a smaller one.
    if noise and noise > 1:
        source.warn("ranges larger than their values were left out, as their unit is unknown")
    return replace(row, noise=noise if noise and noise <= 1 else None)


def _gbench_line(bench: Node) -> _gbench.GbenchLine | None:
    """The action copies Google Benchmark's aggregates as if they were benchmarks."""
    name, count = bench["name"].name(), re.match(r"iterations: (\d{1,18})", bench["extra"].text())
    if bench["value"].value is None:
        return None
    return _gbench.GbenchLine(
        place=excerpt(name),
        name=name,
        iterations=int(count[1]) if count else 0,
        real_time=bench["value"].number(),
        time_unit=bench["unit"].text().removesuffix("/iter"),
    )


def _noise(written: str, tool: str, value: float | None) -> float | None:
    deviation = re.fullmatch(r"(stddev:|±|\+/-) ?(\d+(?:\.\d+)?(?:e-\d+)?)", written)
    if not deviation or not value:
        return None
    # pytest-benchmark's value is in calls a second, but its deviation is in seconds.
    if tool == "pytest":
        return float(deviation[2]) * value or None
    return float(deviation[2]) / value or None if tool in _DEVIATING else None
