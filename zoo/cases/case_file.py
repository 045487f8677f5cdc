"""Reading a case file. Every fault is reported with its case and field, before any allocation."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from zoo import validation
from zoo.cases import CaseDefinition, Signature, Tensor, Tolerance, expressions
from zoo.cases.case_data import data_faults
from zoo.cases.dtypes import dtype_named
from zoo.errors import InputError, Problem, errors_in, excerpt, refuse
from zoo.text import read_file

MAX_TENSOR_BYTES = 64 * 2**30


def load_cases(path: Path) -> list[CaseDefinition]:
    with errors_in(path):
        return parse_cases(read_file(path), path.parent)


def tensor_paths(path: Path) -> list[str]:
    """The files that a case file names, whether or not they exist. No paths if it is malformed."""
    try:
        cases = validation.parse(read_file(path))["cases"]
        data = [tensor["data"] for case in cases for tensor in case["inputs"].values()]
        return sorted({each["path"] for each in data if each["kind"] == "file"})
    except (InputError, LookupError, TypeError, AttributeError):
        return []


def parse_cases(data: bytes | str, folder: Path | None = None) -> list[CaseDefinition]:
    content = validation.parse(data)
    try:
        refuse(validation.problems(content, "cases"))
        return _read_all(content["cases"], folder)
    except InputError as error:
        raise InputError(*(_name_case(problem, content) for problem in error.problems)) from None


def _name_case(problem: Problem, content: Any) -> Problem:
    """cases[3].inputs becomes case "small": inputs."""
    found = re.fullmatch(r"cases\[(\d+)\]\.?(.*)", problem.path)
    case = content["cases"][int(found[1])] if found else None
    if found is None or not isinstance(case, dict) or not isinstance(case.get("name"), str):
        return problem
    place = f'case "{excerpt(case["name"])}"'
    return Problem(f"{place}: {found[2]}" if found[2] else place, problem.message)


def _read_all(entries: list[dict[str, Any]], folder: Path | None) -> list[CaseDefinition]:
    cases: dict[str, CaseDefinition] = {}
    problems: list[Problem] = []
    for index, entry in enumerate(entries):
        try:
            if entry["name"] in cases:
                raise InputError(Problem("name", "is a duplicate of an earlier case's name"))
            cases[entry["name"]] = _read_case(entry, folder)
        except InputError as error:
            problems += (Problem(f"cases[{index}].{p.path}", p.message) for p in error.problems)
    refuse(problems)
    return list(cases.values())


def _read_case(entry: dict[str, Any], folder: Path | None) -> CaseDefinition:
    signature = Signature(
        inputs=_read_tensors(entry["inputs"]),
        outputs=_read_tensors(entry["outputs"]),
        attrs=entry.get("attrs", {}),
        tunables=entry.get("tunables", {}),
    )
    data = {name: tensor["data"] for name, tensor in entry["inputs"].items()}
    refuse(_faults(entry["name"], signature, data, folder))
    bench = entry.get("bench", {})
    counts = _read_counts(bench.get("metrics", []), signature)
    preset = entry.get("preset", [])
    return CaseDefinition(
        name=entry["name"],
        signature=signature,
        data=data,
        presets=(preset,) if isinstance(preset, str) else tuple(preset),
        provenance=entry.get("provenance", {}),
        primary=bench.get("primary", False),
        flops_per_call=counts.get("gflops"),
        bytes_per_call=counts.get("bandwidth"),
        ranked=entry.get("ranked", True),
        calls=int(entry["calls"]) if "calls" in entry else None,
        share=entry.get("share"),
        tolerances={dtype: Tolerance(**t) for dtype, t in entry.get("tolerances", {}).items()},
        folder=folder,
    )


def _read_tensors(entries: dict[str, Any]) -> dict[str, Tensor]:
    return {
        name: Tensor(tuple(map(int, entry["shape"])), dtype_named(entry["dtype"]))
        for name, entry in entries.items()
    }


def _faults(
    name: str, signature: Signature, data: Mapping[str, Any], folder: Path | None
) -> Iterator[Problem]:
    if name in (".", ".."):
        yield Problem("name", 'may not be "." or ".."')
    for side, tensors in (("inputs", signature.inputs), ("outputs", signature.outputs)):
        for key, tensor in tensors.items():
            path = f"{side}.{excerpt(key)}"
            # An empty tensor with a huge other axis is refused too: NumPy cannot shape it.
            extent = math.prod(max(length, 1) for length in tensor.shape)
            if extent * tensor.dtype.itemsize > MAX_TENSOR_BYTES:
                shown = f"{tensor.dtype_name}{excerpt(str(list(tensor.shape)))}"
                limit = f"{MAX_TENSOR_BYTES // 2**30} GiB"
                yield Problem(f"{path}.shape", f"{shown} is too large: the limit is {limit}")
            elif side == "inputs":
                for field, message in data_faults(tensor, data[key], folder):
                    yield Problem(f"{path}.data.{field}", message)


def _read_counts(metrics: list[dict[str, Any]], signature: Signature) -> dict[str, float]:
    shapes = {name: t.shape for name, t in {**signature.outputs, **signature.inputs}.items()}
    counts: dict[str, float] = {}
    for index, metric in enumerate(metrics):
        path = f"bench.metrics[{index}]"
        if metric["type"] in counts:
            raise InputError(Problem(f"{path}.type", f"{metric['type']} is given twice"))
        with errors_in(f"{path}.value"):
            formula = str(metric["value"])
            counts[metric["type"]] = expressions.evaluate(formula, shapes, signature.attrs)
    return counts
