"""KernelBench's eval_results.json, and its baseline times. A problem's number joins the two."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from zoo.errors import excerpt
from zoo.importers.json_values import Node
from zoo.importers.names import CaseName, axis_value, case_id
from zoo.importers.options import OptionWarning
from zoo.importers.runs import Row, Source, ToolRun, relative_spread, seconds
from zoo.results import UNKNOWN, DeviceModel

NAME = "kernelbench-json"
TITLE = "KernelBench"

_TOOL = "kernelbench"
_CHECKED = "imported; checked by KernelBench"
_LEVEL = re.compile(r"(?i)level[_ -]?(\d{1,2})")
_CAUSES = ("compilation_error", "runtime_error", "correctness_issue", "other_error", "error")


def recognises(source: Source) -> bool:
    root = source.json
    if not isinstance(root.value, dict) or not root.value:
        return False
    _, problem = next(root.entries())
    return _is_baseline(root) or problem.first().has("compiled", "correctness")


def _is_baseline(root: Node) -> bool:
    return all(_LEVEL.fullmatch(key) and isinstance(n.value, dict) for key, n in root.entries())


def read(source: Source) -> Iterator[ToolRun]:
    return _baselines(source.json) if _is_baseline(source.json) else _evaluations(source)


def _baselines(root: Node) -> Iterator[ToolRun]:
    for level, problems in root.entries():
        rows = [
            (stats["hardware"].text(), _timed(_name(file, f"{level}/{file}"), stats, stats["mean"]))
            for file, stats in problems.entries()
        ]
        yield from _on_devices(ToolRun(tool=_TOOL, rows=(), kernel=_kernel(level)), rows)


def _evaluations(source: Source) -> Iterator[ToolRun]:
    """The file itself says neither the level nor the model. Its folder is named after the run."""
    samples: dict[int, list[tuple[str, Row]]] = {}
    for problem, results in source.json.entries():
        for result in results.elements() if isinstance(results.value, list) else [results]:
            hardware = result["runtime_stats"]["hardware"].text()
            hardware = hardware or str(result["metadata"].scalars().get("hardware", ""))
            row = _evaluated(_name(problem, f"problem={problem}"), result)
            samples.setdefault(result["sample_id"].count(), []).append((hardware, row))
    run_name = source.folder if source.stem == "eval_results" else ""
    if not (kernel := _kernel(source.stem) or _kernel(source.folder)) and not source.options.kernel:
        effect = "with kernelbench-level1 or the like, to meet the baselines"
        source.warn(OptionWarning.about("kernel", effect, "the file does not say its level"))
    for sample, rows in samples.items():
        name = f"{run_name or source.stem}/sample-{sample}".lstrip("/")
        run = ToolRun(
            tool=_TOOL,
            rows=(),
            kernel=kernel,
            implementation=name if len(samples) > 1 else run_name,
            accept_reason=_CHECKED,
        )
        yield from _on_devices(run, rows)


def _kernel(name: str) -> str | None:
    level = _LEVEL.search(name)
    return f"kernelbench-level{level[1]}" if level else None


def _on_devices(run: ToolRun, rows: list[tuple[str, Row]]) -> Iterator[ToolRun]:
    """A problem that failed early names no device, and goes with the usual one."""
    named = Counter(hardware for hardware, _ in rows if hardware)
    usual = max(named, key=named.__getitem__, default=UNKNOWN)
    by_device: dict[str, list[Row]] = {}
    for hardware, row in rows:
        by_device.setdefault(hardware or usual, []).append(row)
    return (replace(run, device=DeviceModel(name), rows=own) for name, own in by_device.items())


def _name(problem: str, label: str) -> CaseName:
    number = re.match(r"[0-9]+(?=_|$)", problem)
    identity = number[0] if number else problem
    return CaseName(case_id(identity), label, {"problem": axis_value(identity)})


def _evaluated(name: CaseName, result: Node) -> Row:
    if result["compiled"].flag() and result["correctness"].flag():
        return replace(_timed(name, result["runtime_stats"], result["runtime"]), passed=_CHECKED)
    metadata = result["metadata"].scalars()
    cause = next((str(metadata[key]).strip() for key in _CAUSES if metadata.get(key)), "")
    verdict = "is not correct" if result["compiled"].flag() else "did not compile"
    detail = excerpt(cause.partition("\n")[0], 200)
    return Row(name, failed=f"{verdict}: {detail}" if detail else verdict)


def _timed(name: CaseName, stats: Node, mean_ms: Node) -> Row:
    if (mean_ms.number() or 0) <= 0:
        return Row(name, skipped="KernelBench recorded no time")
    return Row(
        name,
        time_s=mean_ms.time() / 1e3,
        sample_count=stats["num_trials"].count() or 1,
        noise=relative_spread(stats["std"].number(), mean_ms.time()),
        metrics=[
            seconds(f"{key}_s", stats[key].time() / 1e3) for key in ("min", "max") if stats.has(key)
        ],
    )
