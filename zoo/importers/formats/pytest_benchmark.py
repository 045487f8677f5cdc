"""pytest-benchmark's JSON."""

from collections.abc import Iterator

from zoo.errors import InputError
from zoo.importers.json_values import Node
from zoo.importers.names import CaseName, case_id
from zoo.importers.runs import Row, Source, ToolRun, relative_spread, seconds
from zoo.metrics import Metric
from zoo.results import UNKNOWN, Commit, DeviceModel
from zoo.units import Hint

NAME = "pytest-benchmark-json"
TITLE = "pytest-benchmark"

_TIMES = ("min", "max", "mean", "stddev", "q1", "q3", "iqr")
_MACHINE = ("node", "system", "release", "python_implementation", "python_version")
_NOT_KNOWN = ("", "unknown", "(unknown)", "unversioned", "(detached head)")


def recognises(source: Source) -> bool:
    root = source.json
    if not root.has("benchmarks") or not isinstance(root["benchmarks"].value, list):
        return root.has("machine_info", "benchmarks")
    return root.has("machine_info") or next(root["benchmarks"].elements(), root).has("stats")


def read(source: Source) -> Iterator[ToolRun]:
    root = source.json
    machine = root["machine_info"].scalars()
    cpu = root["machine_info"]["cpu"].scalars()
    environment = {key: str(machine[key]) for key in _MACHINE if key in machine}
    if version := root["version"].text():
        environment["pytest-benchmark"] = version
    yield ToolRun(
        tool="pytest-benchmark",
        rows=(_row(benchmark, source) for benchmark in root["benchmarks"].elements()),
        kernel=_known(root["commit_info"]["project"]),
        device=DeviceModel(str(cpu.get("brand_raw") or cpu.get("brand") or UNKNOWN)),
        arch=str(machine.get("machine") or UNKNOWN),
        date=root["datetime"].text(),
        date_is_utc=True,
        commit=_commit(root["commit_info"]),
        environment=environment,
    )


def _commit(info: Node) -> Commit:
    branch = None if info["branch"].text() in ("main", "master") else _known(info["branch"])
    if not (commit_id := _known(info["id"])):
        return Commit()
    return Commit(commit_id, branch, dirty=info["dirty"].flag(), time=info["time"].zoned_time())


def _known(node: Node) -> str | None:
    return None if node.text() in _NOT_KNOWN else node.text()


def _row(benchmark: Node, source: Source) -> Row:
    name = benchmark["fullname"].text() or benchmark["name"].name()
    stats, parameters = benchmark["stats"], benchmark["params"].scalars()
    function, bracket, rest = name.partition("[")
    readable = function.rpartition("::")[2] + bracket + rest
    # An object's repr holds its address, which differs in every run.
    axes = {k: v for k, v in parameters.items() if not str(v).startswith("UNSERIALIZABLE[")}
    if axes:
        axes = {"benchmark": function, **axes}
    return Row(
        CaseName(case_id(name, readable), name, axes),
        time_s=stats["median"].time(),
        sample_count=stats["rounds"].count() or 1,
        noise=relative_spread(stats["stddev"].number(), stats["mean"].number()),
        samples=_samples(stats["data"], source),
        metrics=list(_metrics(stats, benchmark["extra_info"])),
    )


def _samples(data: Node, source: Source) -> list[float]:
    rounds = data.value or []
    if isinstance(rounds, list) and all(type(time_s) is float for time_s in rounds):
        return rounds
    try:
        return [time_s.time() for time_s in data.elements()]
    except InputError:
        source.warn("samples were left out where stats.data holds more than times")
        return []


def _metrics(stats: Node, extra_info: Node) -> Iterator[Metric]:
    for key in _TIMES:
        if (value := stats[key].number()) is not None:
            yield seconds(f"{key}_s", value)
    if calls_per_s := stats["ops"].number():
        yield Metric("calls_per_s", calls_per_s, Hint.ITEM_RATE)
    if iterations := stats["iterations"].count():
        yield Metric("iterations", float(iterations), Hint.SAMPLE_SIZE)
    for key, extra in extra_info.scalars().items():
        if not isinstance(extra, str | bool):
            yield Metric(key, float(extra))
