"""The definitions of FlashInfer-Bench and SOL-ExecBench, each with its file of workloads."""

import hashlib
import math
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from runner.problem_sets.examining import Describer
from runner.problem_sets.folders import Folder, kernel_name
from zoo import validation
from zoo.cases import expressions
from zoo.cases.dtypes import CUDA_TYPES, FLOAT_NAMES, dtype_named
from zoo.errors import InputError, excerpt
from zoo.problem_kinds import TorchProblem
from zoo.text import decode, read_file

Json = dict[str, Any]

_DEFAULT_TOLERANCE = 1e-2
# The share of elements that must match: SOL-ExecBench's default, and FlashInfer-Bench's for a
# mixture of experts. Otherwise that wants them all.
_SOL_SHARE, _MOE_SHARE = 0.99, 0.95

_UNIFORM_BY_NAME = (
    (r"(.*_)?(r?std|var|variance)\d*", 0.1, 2.0),
    (r"(rope_)?(cos|sin)(_cached)?", -1.0, 1.0),
    (r"A", -1.0, -0.001),
    (r"A_log|g", -5.0, -1.0),
    (r"A_cumsum", -1.0, 0.0),
)
_PROBABILITIES = r"(attn|attention|routing)_weights"
# The source's norms have weights of 1, which a solution could ignore. Ours are standard normal.
_WEIGHT = r"(?!.*norm\d*_weight$)(.*_)?(weights?|projs?|weight_matrix)\d*"


@dataclass(frozen=True)
class DefinitionFile:
    path: Path
    # Files of workloads that the user named.
    named_workloads: Sequence[Path] = ()

    @cached_property
    def _content(self) -> Json:
        content: Json = validation.loads(read_file(self.path))
        return content

    @property
    def name(self) -> str:
        return kernel_name(str(self._content.get("name") or self.path.stem))

    def is_held_by(self, folder: Path) -> bool:
        held = folder / "definition.json"
        return held.is_file() and DefinitionFile(held)._content == self._content

    def folder(self, describer: Describer) -> tuple[Folder, list[str]]:
        """With warnings about the workloads that are left out."""
        with _explaining("the definition"):
            _check_has_one_answer(definition := self._content)
            code = definition["reference"].encode()
            workloads = list(self._workloads())
            is_flashinfer = any("workload" in record for _, record in workloads)
            reader = _WorkloadReader(definition, self.path, is_flashinfer)
        cases: dict[str, Json] = {}
        warnings = []
        for place, record in workloads:
            try:
                with _explaining("it"):
                    case = reader.case(record)
            except InputError as error:
                warnings.append(f"the workload at {place} is left out: {error}")
                continue
            if all(case["inputs"] != other["inputs"] for other in cases.values()):
                repeats = sum(name.partition("--")[0] == case["name"] for name in cases)
                case["name"] += f"--{repeats + 1}" * bool(repeats)
                cases[case["name"]] = case
        if not cases:
            raise InputError(warnings[0] if warnings else "its file of workloads is empty")
        _add_counts(list(cases.values()), code, reader.scalar_tensors, describer)
        min(cases.values(), key=_nbytes)["preset"] = "smoke"
        folder = Folder(
            title=str(definition.get("name") or self.name),
            description=str(definition.get("description") or ""),
            set_name="FlashInfer-Bench" if is_flashinfer else "SOL-ExecBench",
            torch=TorchProblem(
                scalar_tensors=reader.scalar_tensors, source=str(definition.get("name", ""))
            ),
            signature=list(reader.signature()),
            tolerances=reader.tolerances({}),
            cases=list(cases.values()),
            files={"problem.py": code, "definition.json": read_file(self.path)},
            copies=reader.copies,
        )
        return folder, warnings

    def _workloads(self) -> Iterator[tuple[str, Json]]:
        name, seen = self._content.get("name"), set()
        for file in self.named_workloads or [self._find_workloads()]:
            for number, line in enumerate(decode(read_file(file)).splitlines(), start=1):
                try:
                    record = validation.parse(line) if line.strip() else None
                except InputError as error:
                    raise error.within(f"{file.name}:{number}") from None
                if record is not None and record.get("definition", name) == name:
                    # A file of traces has each workload once for every solution.
                    if (uuid := record.get("workload", record).get("uuid", number)) not in seen:
                        yield f"{file.name}:{number}", record
                    seen.add(uuid)

    def _find_workloads(self) -> Path:
        path, file_name = self.path.resolve(), f"{self.path.stem}.jsonl"
        places = [path.with_name(name) for name in (file_name, "workload.jsonl", "workloads.jsonl")]
        # FlashInfer's data set has them in a tree like that of the definitions.
        places += [
            above.with_name("workloads") / path.relative_to(above).with_suffix(".jsonl")
            for above in path.parents
            if above.name == "definitions"
        ]
        if found := next(filter(Path.is_file, places), None):
            return found
        raise InputError("it has no workload.jsonl beside it; name its file of workloads too")


class _WorkloadReader:
    def __init__(self, definition: Json, path: Path, is_flashinfer: bool) -> None:
        self._definition, self._path, self._is_flashinfer = definition, path, is_flashinfer
        self._inputs: Json = definition["inputs"]
        self._tensors: Json = self._inputs | definition["outputs"]
        for name, tensor in self._tensors.items():
            if tensor["dtype"] not in CUDA_TYPES:
                raise InputError(f"{name} is {excerpt(str(tensor['dtype']))}, which no case can be")
        self.scalar_tensors = [name for name, t in self._inputs.items() if t["shape"] == []]
        # By their names in the folder.
        self.copies: dict[str, Path] = {}

    def case(self, record: Json) -> Json:
        workload = record.get("workload", record)
        axes = self._axes(workload["axes"])
        tensors = {
            name: {"dtype": t["dtype"], "shape": [_size(axis, axes) for axis in t["shape"] or []]}
            for name, t in self._tensors.items()
        }
        given = workload.get("inputs") or {}
        scalars = {name: how["value"] for name, how in given.items() if how["type"] == "scalar"}
        inputs = {
            name: tensors[name]
            | {"data": self._data(name, seed, given.get(name, {}), tensors[name], axes | scalars)}
            for seed, name in enumerate(self._inputs, start=1)
        }
        label = "-".join(f"{axis}{size}" for axis, size in workload["axes"].items())
        case = {
            "name": kernel_name(label or "workload"),
            "provenance": {"uuid": str(workload.get("uuid", ""))},
            "inputs": inputs,
            "outputs": {name: tensors[name] for name in self._definition["outputs"]},
        }
        if tolerance := workload.get("tolerance"):
            case["tolerances"] = self.tolerances(tolerance)
        return case

    def tolerances(self, given: Json) -> dict[str, dict[str, float]]:
        share = _SOL_SHARE
        if self._is_flashinfer:
            share = _MOE_SHARE if self._definition.get("op_type") == "moe" else 1
        # A workload's own bound was measured for its output, so only the default needs scaling.
        atol = "absolute" if "max_atol" in given else "scaled"
        terms = {
            "relative": given.get("max_rtol", _DEFAULT_TOLERANCE),
            atol: given.get("max_atol", _DEFAULT_TOLERANCE),
            "outliers": round(1 - given.get("required_matched_ratio", share), 9),
            "outlier_limit": given.get("max_error_cap") or 0,
        }
        return {t["dtype"]: terms for t in self._tensors.values() if t["dtype"] in FLOAT_NAMES}

    def signature(self) -> Iterator[str]:
        """The tensors, then each axis."""
        yield from self._tensors
        places = {
            axis: f"dim(shapes.{name}, {index})"
            for name, tensor in reversed(self._tensors.items())
            for index, axis in enumerate(tensor["shape"] or [])
        }
        axes = (axis for axis in self._definition["axes"] if axis in places and axis.isidentifier())
        yield from (f"{axis} = {places[axis]}" for axis in axes)

    def _axes(self, given: Json) -> dict[str, int]:
        declared = self._definition["axes"]
        sizes = {name: axis["value"] for name, axis in declared.items() if axis["type"] == "const"}
        sizes |= given

        def size_of(axis: str) -> int:
            if axis in sizes or "expression" not in declared[axis]:
                return _size(axis, sizes)
            formula = declared[axis]["expression"]
            numbers = re.sub(r"\b[A-Za-z_]\w*", lambda name: str(size_of(name[0])), formula)
            return int(expressions.evaluate(numbers, {}, {}))

        return {axis: size_of(axis) for axis in declared}

    def _data(self, name: str, seed: int, how: Json, tensor: Json, known: Json) -> Json:
        match how.get("type", "random"):
            case "scalar":
                return {"kind": "constant", "value": how["value"]}
            case "safetensors":
                return {"kind": "file", "path": self._copy(how["path"]), "key": how["tensor_key"]}
            case "custom" if generator := self._definition.get("custom_inputs_entrypoint"):
                return {"kind": "generated", "generator": generator, "seed": 1, "params": known}
            case "random" if self._is_flashinfer:
                return _plain_data(tensor["dtype"], seed)
            case "random":
                description = str(self._inputs[name].get("description") or "")
                return _shaped_data(name, description, tensor["dtype"], tensor["shape"], seed)
        raise InputError(
            f'{name} has the type "{excerpt(str(how["type"]))}", with nothing to make it'
        )

    def _copy(self, given: str) -> str:
        """The path starts at the data set's root, or at some folder above that."""
        parts = Path(given).parts
        roots = [*self._path.resolve().parents, Path.cwd()]
        places = (root.joinpath(*parts[n:]) for n in range(len(parts)) for root in roots)
        if (found := next(filter(Path.is_file, places), None)) is None:
            raise InputError(f"there is no file {excerpt(given, 200)}")
        name = f"data/{hashlib.sha256(given.encode()).hexdigest()[:8]}-{found.name}"
        self.copies[name] = found
        return name


def _check_has_one_answer(definition: Json) -> None:
    """FlashInfer-Bench has judges of its own for these. Ours would fail every right solution."""
    if definition.get("op_type") == "sampling":
        raise InputError("it draws random samples, and only their distribution can be judged")
    if str(definition.get("name")).startswith("dsa_topk_indexer"):
        raise InputError("its indices may come in any order, and only their scores can be judged")


def _size(axis: str | int, sizes: Mapping[str, int]) -> int:
    if re.fullmatch(r"\d+", str(axis)):
        return int(axis)
    if not (isinstance(size := sizes.get(str(axis)), int | float) and size % 1 == 0):
        raise InputError(f"it gives no size for the axis {excerpt(str(axis))}, as a whole number")
    return int(size)


def _nbytes(case: Json) -> int:
    tensors = [*case["inputs"].values(), *case["outputs"].values()]
    return sum(math.prod(t["shape"]) * dtype_named(t["dtype"]).itemsize for t in tensors)


def _add_counts(
    cases: list[Json], code: bytes, scalar_tensors: Sequence[str], describer: Describer
) -> None:
    """And the inputs that the reference updates, as outputs."""
    inputs = [
        {
            name: t
            if t["shape"] or name in scalar_tensors
            else {"value": t["data"].get("value", 1)}
            for name, t in case["inputs"].items()
        }
        for case in cases
    ]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "problem.py")).write_bytes(code)
        found = describer.describe("describe_function", path, inputs=inputs)["cases"]
    for case, described in zip(cases, found, strict=True):
        for name in described["in_place"]:
            case["outputs"][name] = {key: case["inputs"][name][key] for key in ("dtype", "shape")}
        # Code that looks up a few rows of a table reads far less than its tensors hold.
        counts = {"bandwidth": _nbytes(case) * described["is_dense"], "gflops": described["flops"]}
        case["bench"] = {"metrics": [{"type": kind, "value": n} for kind, n in counts.items() if n]}


@contextmanager
def _explaining(subject: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(f"{subject} has no {error}") from None
    except (TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{subject} is malformed: {error}") from None


def _plain_data(dtype: str, seed: int) -> dict[str, Any]:
    """A "random" input's `data` in a case file."""
    if dtype in FLOAT_NAMES:
        return {"kind": "normal", "seed": seed}
    low, high = {"bool": (0, 1), "int8": (-128, 127), "uint8": (0, 255)}.get(dtype, (-1024, 1023))
    return {"kind": "integers", "seed": seed, "low": 0 if dtype[0] == "u" else low, "high": high}


def _shaped_data(
    name: str, description: str, dtype: str, shape: Sequence[int], seed: int
) -> dict[str, Any]:
    """The same, by SOL-ExecBench's rules, which shape some inputs by name and description.

    Its references and solutions count on that: on a mask that is causal, a variance that is not
    negative, or weights that keep a product's size.
    """
    if dtype not in FLOAT_NAMES or dtype.startswith("float8"):
        return _plain_data(dtype, seed)

    def says(*words: str) -> bool:
        return all(word in description.lower() for word in words)

    is_square = len(shape) > 1 and shape[-1] == shape[-2]
    if is_square and (
        name in ("attention_mask", "causal_mask") or says("attention mask", "causal")
    ):
        return {"kind": "causal"}
    if name.endswith("_mask"):
        return {"kind": "integers", "seed": seed, "low": 0, "high": 1}
    for pattern, least, most in _UNIFORM_BY_NAME:
        if re.fullmatch(pattern, name):
            return {"kind": "uniform", "seed": seed, "low": least, "high": most}
    width = max(shape[-1], 1) if shape else 1
    if re.fullmatch(_PROBABILITIES, name) or says("softmax", "output"):
        # So a row adds up to about 1.
        return {"kind": "uniform", "seed": seed, "low": 0.0, "high": 2 / width}
    if len(shape) > 1 and re.fullmatch(_WEIGHT, name):
        return {"kind": "normal", "seed": seed, "std": round(1 / math.sqrt(width), 6)}
    return _plain_data(dtype, seed)
