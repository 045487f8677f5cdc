"""KernelBench's problems: a file with `Model`, `get_inputs` and `get_init_inputs`.

kernelbench.com calls that file reference.py, and has shapes.py and problem.yaml beside it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runner.problem_sets.examining import Describer
from runner.problem_sets.folders import Folder, kernel_name, read_yaml
from runner.problem_sets.passes import backward_case, in_presets
from zoo.cases import expressions
from zoo.cases.constants import stated_dtype
from zoo.catalog import OPERATION_NAME
from zoo.errors import InputError, errors_in, some_of
from zoo.problem_kinds import TorchProblem
from zoo.text import read_file

REFERENCE, SHAPES, SETTINGS = "reference.py", "shapes.py", "problem.yaml"
# KernelBench's, as both its relative and its absolute tolerance, then kernelbench.com's.
_TOLERANCES = {"float32": 1e-4, "float64": 1e-4, "float16": 1e-2, "bfloat16": 1e-2}
_TOLERANCES |= {"float8_e4m3fn": 0.1, "float8_e5m2": 0.1}
_FORMULAS = {"bytes_formula": "nbytes", "flops_formula": "flops"}
_HALVES = ("float16", "bfloat16")
_SEED = 42
_STATED = "A size that the problem states."

Shape = Mapping[str, Any]


@dataclass(frozen=True)
class ModelFile:
    path: Path

    @property
    def stem(self) -> str:
        return self.path.resolve().parent.name if self.path.name == REFERENCE else self.path.stem

    @property
    def level(self) -> str:
        """Such as level1, if it lies in a folder of that name."""
        folder = self.path.resolve().parent.name
        return folder if re.fullmatch(r"level_?\d+", folder, re.IGNORECASE) else ""

    @property
    def name(self) -> str:
        return kernel_name("_".join(filter(None, [self.level, self.stem])))

    @property
    def files(self) -> dict[str, bytes]:
        beside = filter(Path.is_file, map(self.path.with_name, (SHAPES, SETTINGS)))
        return {"problem.py": read_file(self.path)} | {f.name: read_file(f) for f in beside}

    def is_held_by(self, folder: Path) -> bool:
        held = {name: read_file(folder / name) for name in self.files if (folder / name).is_file()}
        return held == self.files

    def folder(self, describer: Describer) -> tuple[Folder, list[str]]:
        """With warnings."""
        settings, path = _read_settings(self.path.with_name(SETTINGS)), self.path.resolve()
        written = describer.describe("describe_shapes", path)
        sweep = _Sweep(settings, written["shapes"], written["names"], written["defaults"])
        found = [describer.describe("describe_model", path, shape=each) for each in sweep.shapes]
        cases = [sweep.case(s, each["case"]) for s, each in zip(sweep.shapes, found, strict=True)]
        made, term = list(sweep.shapes), "scaled"
        for n in _most_unlike(sweep.shapes, cases):
            smoke = describer.describe(
                "describe_smoke", path, runs=10, shape=made[n], found=found[n]
            )
            if smoke["is_noisy"] and stated_dtype(made[n]) not in _HALVES:
                term = "absolute"
            if smoke["constants"] not in made:
                made.append(smoke["constants"])
                cases.append(sweep.case(made[-1], smoke["case"], cases[n]["name"]))
            cases[made.index(smoke["constants"])]["preset"] = "smoke"
        for case, shape in zip([*cases], made, strict=True):
            if "backward" in written["passes"]:
                how = {"shape": shape, "table": found[0]["torch"]}
                cases.append(
                    backward_case(case, describer.describe("describe_backward", path, **how))
                )
        for case in cases:
            # An output is no more exact for being cast to a wider type.
            dtype = stated_dtype(case.get("attrs", {}).get("constants"))
            wide = {"float32", "float64"} & {each["dtype"] for each in case["outputs"].values()}
            if wide and dtype in _HALVES:
                case["tolerances"] = dict.fromkeys(sorted(wide), _tolerance(settings, dtype, term))
        dtypes = {output["dtype"] for case in cases for output in case["outputs"].values()}
        source = "/".join(filter(None, [self.level, f"{self.stem}.py"]))
        number = "".join(filter(str.isdecimal, self.level))
        forbidden, unknown = _forbidden(settings.get("forbidden") or [])
        title = settings.get("display_name") or self.stem.replace("_", " ")
        folder = Folder(
            title=" ".join(str(title).split()),
            description=found[0]["summary"],
            set_name=f"KernelBench level {number}" if number else "",
            torch=replace(
                TorchProblem(**found[0]["torch"]),
                source=source,
                has_weights=any(each["torch"]["has_weights"] for each in found),
            ),
            signature=list(signature_of(cases[0])),
            tolerances={d: _tolerance(settings, d, term) for d in _TOLERANCES if d in dtypes},
            forbidden=forbidden,
            cases=in_presets(cases, written["passes"]) or cases,
            files=self.files,
        )
        left_out = f"forbidden leaves out {some_of(unknown)}: only what Python calls can be seen"
        return folder, [left_out] if unknown else []


@dataclass(frozen=True)
class _Sweep:
    settings: Mapping[str, Any]
    # Values for the file's constants. A file without SHAPES has one that is empty.
    shapes: Sequence[Shape]
    # The constant that each key of SHAPES stands for.
    names: Mapping[str, str]
    defaults: Shape

    def case(self, constants: Shape, described: Shape, halved: str = "") -> dict[str, Any]:
        """`halved` names the case that this is the smoke case of."""
        values = {**self.defaults, **constants}
        values |= {key: values[name] for key, name in self.names.items() if name in values}
        with errors_in(SETTINGS):
            counts = {
                _FORMULAS[key]: _work_out(str(self.settings[key]), values)
                for key in _FORMULAS.keys() & self.settings.keys()
            }
        name = "-".join(["smoke"] * bool(halved) + self._labels(constants)) or "published"
        notes = f"The sizes of {halved} halved, for a quick check." if halved else _STATED
        case = _case(kernel_name(name), {**described, **counts}, notes)
        case |= {"ranked": False} if halved else {}
        return case | {"attrs": {"constants": constants}} if constants else case

    def _labels(self, constants: Shape) -> list[str]:
        """Such as M32 or bfloat16, for each value that tells it from another shape."""
        spelt = {name: key for key, name in reversed([*self.names.items()])}
        own = {spelt[name]: constants[name] for name in self.names.values() if name in constants}
        keys = [k for k in own if any(s.get(self.names[k]) != own[k] for s in self.shapes)]
        words = {k: re.findall(r"[\w.-]+", str(own[k]).replace("torch.", "")) for k in keys or own}
        return [key * (key.lower() != "dtype") + "x".join(words[key]) for key in words]


def _most_unlike(shapes: Sequence[Shape], cases: Sequence[Shape]) -> list[int]:
    """Solutions take other paths for few rows, for many, for a ragged tile and for each dtype."""
    rows = [sum(sum(t["shape"][:1]) for t in case["outputs"].values()) for case in cases]
    ragged = [
        number
        for number, shape in enumerate(shapes)
        if any(type(size) is int and size > 128 and size % 128 for size in shape.values())
    ]
    chosen = {rows.index(min(rows)), rows.index(max(rows)), *ragged[:1]}
    dtypes = [
        [stated_dtype(shape), *(t["dtype"] for t in (case["inputs"] | case["outputs"]).values())]
        for shape, case in zip(shapes, cases, strict=True)
    ]
    for number in sorted(range(len(cases)), key=lambda number: -rows[number]):
        if dtypes[number] not in [dtypes[each] for each in chosen]:
            chosen.add(number)
    return sorted(chosen)


def _read_settings(path: Path) -> Mapping[str, Any]:
    with errors_in(SETTINGS):
        settings = read_yaml(path) if path.is_file() else {}
        for key, kind, word in (("tolerance", dict, "map"), ("forbidden", list, "list")):
            if not isinstance(settings.get(key) or kind(), kind):
                raise InputError(f"{key} must be a {word}")
    return settings


def _work_out(formula: str, values: Shape) -> int:
    as_attrs = re.sub(r"\b[A-Za-z_]\w*\b(?!\s*\()", r"attrs.\g<0>", " ".join(formula.split()))
    return round(expressions.evaluate(as_attrs, {}, values))


def _tolerance(settings: Mapping[str, Any], dtype: str, term: str) -> dict[str, float]:
    stated = settings.get("tolerance") or {}
    given = stated.get(f"torch.{dtype}", stated.get(dtype, _TOLERANCES[dtype]))
    both = given if isinstance(given, dict) else {"rtol": given, "atol": given}
    try:
        # YAML reads 5e-2 as text.
        return {"relative": float(both.get("rtol", 0)), term: float(both.get("atol", 0))}
    except (TypeError, ValueError):
        raise InputError(f"{SETTINGS}: the tolerance {given} for {dtype} is no number") from None


def _forbidden(texts: Sequence[Any]) -> tuple[list[str], list[str]]:
    """That site searches a solution's source for these. The operations among them, and the rest."""
    names = [re.sub(r"^(import |from |@)|\($", "", str(text)).strip() for text in texts]
    names = list(dict.fromkeys(re.sub(r"^\.", "Tensor.", name) for name in names))
    known = list(filter(OPERATION_NAME.fullmatch, names))
    return known, [name for name in names if name not in known]


def _case(name: str, described: Mapping[str, Any], notes: str) -> dict[str, Any]:
    generated = {"kind": "generated", "generator": "get_inputs", "seed": _SEED}
    inputs = {
        key: {
            "dtype": each["dtype"],
            "shape": each["shape"],
            "data": {"kind": "constant", "value": each["value"]} if "value" in each else generated,
        }
        for key, each in described["inputs"].items()
    }
    counts = {"bandwidth": described["nbytes"], "gflops": described["flops"]}
    return {
        "name": name,
        "provenance": {"notes": notes},
        "inputs": inputs,
        "outputs": {
            key: {"dtype": each["dtype"], "shape": each["shape"]}
            for key, each in described["outputs"].items()
        },
        "bench": {"metrics": [{"type": kind, "value": n} for kind, n in counts.items() if n]},
    }


def signature_of(case: Mapping[str, Any]) -> Iterator[str]:
    """The tensors, then each axis of each input."""
    yield from dict.fromkeys([*case["inputs"], *case["outputs"]])
    for name, tensor in case["inputs"].items():
        for axis in range(len(tensor["shape"])):
            yield f"{name}_{axis} = dim(shapes.{name}, {axis})"
