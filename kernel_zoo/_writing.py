"""Writing the folders of `kernel_zoo.trace`, in a process that reads and prints JSON."""

import hashlib
import json
import os
import sys
import textwrap
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.cli.new_kernel import export_line
from runner.devices.discovery import find_devices
from runner.problem_sets.examining import Examiner
from runner.problem_sets.folders import Folder, write_folder
from zoo.cases.dtypes import C_TYPES
from zoo.catalog import BUNDLED
from zoo.errors import InputError
from zoo.problem_kinds import TorchProblem
from zoo.results import CANNOT_TELL

Json = dict[str, Any]

# What a later trace into the same place must know of this one.
_RECORD = "trace.json"
_TIMEOUT_S = 300


def main() -> None:
    try:
        print(json.dumps(_write(json.load(sys.stdin))))
    except (InputError, OSError) as error:
        sys.exit(str(error))


def _write(request: Json) -> Json:
    into, set_name, kernels = Path(request["into"]), request["set"], request["kernels"]
    if os.pathsep in str(into):
        raise InputError(f'{into} cannot go on ZOO_KERNEL_PATH, as it holds a "{os.pathsep}"')
    device = find_devices(request["device"])[0].model.name
    run = {"set": set_name, "device": device, "run": request["run"]}
    earlier = {
        file.parent.name: json.loads(file.read_bytes()) for file in into.glob(f"*/{_RECORD}")
    }
    earlier = {name: record for name, record in earlier.items() if record["set"] == set_name}
    records = {name: run | {"content": _content(each)} for name, each in kernels.items()}
    stale = {name for name, record in earlier.items() if record | run != record}
    for name, record in records.items():
        if (BUNDLED / name).exists():
            raise InputError(f'"{name}" would hide a bundled kernel; give trace another name=')
        if os.path.lexists(into / name) and earlier.get(name, {}) | record != earlier.get(name):
            stale.add(name)
    if stale:
        raise InputError(
            f"{into} holds {', '.join(sorted(stale))} of another model, input, device or choice of "
            "passes. Delete them, or give trace another name= for a set of its own"
        )
    into.mkdir(parents=True, exist_ok=True)
    notes = {name: "there already" for name in kernels if name in earlier}
    refused = {}
    with Examiner(_TIMEOUT_S, threading.Event()) as examiner:
        for name in (name for name in kernels if name not in earlier):
            kernel, paths = kernels[name], kernels[name]["paths"]
            if other := next((n for n, r in earlier.items() if _overlap(r["paths"], paths)), None):
                notes[name], paths = f"no share, as {other} has some of its time", []
                for case in kernel["cases"]:
                    case.pop("share", None)
            try:
                write_folder(_folder(kernel, records[name] | {"paths": paths}), into / name)
            except InputError as error:
                refused[name] = f"not written: {error}"
                continue
            if why := examiner.examine(into / name):
                notes[name] = f"{CANNOT_TELL}: {why}"
    steps = (
        _next_steps(into, set_name, next(iter(kernels))) if kernels else ["No kernel was written."]
    )
    return {"device": device, "notes": notes | refused, "refused": [*refused], "next": steps}


def _content(kernel: Json) -> str:
    """All but what differs between two traces of one model with like inputs: data and shares."""
    cases = [
        [case["name"], case["calls"], case.get("attrs"), case["outputs"]]
        for case in kernel["cases"]
        if "calls" in case
    ]
    text = json.dumps([kernel["code"], kernel["modules"], cases])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _overlap(some: list[str], others: list[str]) -> bool:
    """Whether a module of one list is, or lies in, one of the other."""
    pairs = (sorted((one, other), key=len) for one in some for other in others)
    return any(not outer or f"{inner}.".startswith(f"{outer}.") for outer, inner in pairs)


def _folder(kernel: Json, record: Json) -> Folder:
    title = f"{kernel['kind']} of {record['set']}"
    tolerances = {
        dtype: {"relative": terms["relative"], "scaled": terms["scaled"]}
        for case in kernel["cases"]
        for dtype, terms in case.get("tolerances", {}).items()
    }
    files = {
        "problem.py": f'"""{title}.\n\n{_prototype(kernel)}\n"""\n\n{kernel["code"]}',
        "modules.json": json.dumps({"modules": kernel["modules"]}) + "\n",
        _RECORD: json.dumps(record) + "\n",
    }
    return Folder(
        title=title,
        description=f"The calls of {kernel['kind']} in one run of {record['set']}.",
        set_name=record["set"],
        torch=TorchProblem(scalar_tensors=kernel["scalar_tensors"]),
        signature=kernel["signature"],
        tolerances=tolerances,
        cases=kernel["cases"],
        files={name: text.encode() for name, text in files.items()},
        traced_device=record["device"],
    )


def _prototype(kernel: Json) -> str:
    case = kernel["cases"][0]
    tensors: Mapping[str, Json] = case["inputs"] | case["outputs"]
    parameters, legend = [], []
    for item in kernel["signature"]:
        name, _, formula = item.partition(" = ")
        if formula:
            is_real = any(isinstance(c.get("attrs", {}).get(name), float) for c in kernel["cases"])
            parameters.append(f"{'float' if is_real else 'int'} {name}")
            continue
        element, is_output = C_TYPES[tensors[name]["dtype"]], name in case["outputs"]
        is_pointer = is_output or tensors[name]["shape"]
        parameters.append(
            f"{'const ' * (not is_output)}{element}* {name}" if is_pointer else f"{element} {name}"
        )
        legend.append(f"{name} {tensors[name]['shape']}")
    prototype = ", ".join(each.replace(" ", "\0") for each in parameters)
    lines = textwrap.wrap(f"void solution({prototype})", 92, subsequent_indent=" " * 14)
    text = "\n    ".join(lines).replace("\0", " ")
    shapes = textwrap.fill(f"The first case has {', '.join(legend)}.", 96)
    head = "A .cpp or .cu file defines this. kernel.toml has the sizes' formulas."
    return f"{head}\n\n    {text}\n\n{shapes}"


def _next_steps(into: Path, set_name: str, example: str) -> list[str]:
    kernels = f"--kernel '{set_name}_*'"
    commands = [
        *export_line(into),
        f"kernel-zoo run_benchmarks {kernels} --implementation my_solutions",
        f"kernel-zoo export_kernels {kernels} --into fast_ops",
    ]
    advice = f"Put solutions in a folder, such as my_solutions/{example}.cpp or .py. Then:"
    return [f"The problems are in {into}.", advice, *(f"  {each}" for each in commands)]
