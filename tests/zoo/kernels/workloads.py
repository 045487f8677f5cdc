"""Cases of any size for the catalogue's kernels, and the runner's verdict on an answer to one."""

import json
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from runner.measuring.correctness import Expected
from zoo.cases import CaseDefinition
from zoo.cases.case_file import parse_cases
from zoo.catalog import BUNDLED, load_kernel
from zoo.problems.loading import load_module
from zoo.problems.reference import Reference

DTYPES = {
    "softmax": ("float32", "float16"),
    "rmsnorm": ("float32", "float16"),
    "reduce_sum": ("float32", "float16"),
    "prefix_sum": ("float32", "int32"),
    "topk": ("float32", "float16"),
    "matmul": ("float32", "float16"),
}
NAMES = list(DTYPES)
WITH_BFLOAT16 = ("softmax", "rmsnorm", "matmul")
KERNELS_AND_DTYPES = [
    *((name, dtype) for name in DTYPES for dtype in DTYPES[name]),
    *((name, "bfloat16") for name in WITH_BFLOAT16),
]


@cache
def kernel(name):
    return load_kernel(BUNDLED / name)


@cache
def reference(name):
    return Reference(kernel(name))


@dataclass(frozen=True)
class Workload:
    name: str
    case: CaseDefinition
    inputs: dict

    @cached_property
    def expected(self):
        return reference(self.name).outputs(self.case, self.inputs)

    @cached_property
    def _comparer(self):
        scales = reference(self.name).error_scales(self.case, self.inputs)
        return Expected(self.expected, kernel(self.name).tolerances, scales)

    def fault(self, outputs):
        """Why the runner would refuse these outputs, or None."""
        symptom = self._comparer.judge(outputs, poison=0xFF).symptom
        return None if symptom is None else f"{self.case.name}: {symptom}"

    def redrawn(self, seed):
        fresh = reference(self.name).random_inputs(
            self.case, self.inputs, np.random.default_rng(seed)
        )
        return Workload(self.name, self.case, fresh)

    def run_on_cpu(self, path, **options):
        signature = self.case.signature
        outputs = {name: np.full(t.shape, 77, t.dtype) for name, t in signature.outputs.items()}
        inputs = {name: array.view() for name, array in self.inputs.items()}
        for array in inputs.values():
            array.flags.writeable = False
        load_module(path).prepare(signature, **options)(inputs, outputs)
        return outputs


def workload(name, case):
    return Workload(name, case, reference(name).inputs(case))


@cache
def bundled(name, max_elements):
    """The kernel's own cases, up to this size of any one tensor."""
    return [
        workload(name, case)
        for case in kernel(name).cases
        if max(t.size for t in (case.signature.inputs | case.signature.outputs).values())
        <= max_elements
    ]


def smoke(name):
    return [workload(name, case) for case in kernel(name).cases if "smoke" in case.presets]


def entry(name, dtype, sizes):
    """A case file's entry. `sizes` are the shape of x, then k for topk; for matmul, m, k and n."""
    attrs = {}
    inputs, outputs = {"x": sizes}, {"y": (dtype, sizes)}
    if name == "rmsnorm":
        attrs, inputs = {"epsilon": 1e-5}, {"x": sizes, "weight": sizes[-1:]}
    elif name == "reduce_sum":
        outputs = {"y": ("float32", [1])}
    elif name == "topk":
        *rows, columns, k = sizes
        attrs, inputs = {"k": k}, {"x": [*rows, columns]}
        outputs = {"values": (dtype, [*rows, k]), "indices": ("int64", [*rows, k])}
    elif name == "matmul":
        m, k, n = sizes
        inputs, outputs = {"a": [m, k], "b": [k, n]}, {"c": (dtype, [m, n])}
    data = {"kind": "normal", "std": 3}
    return {
        "name": "-".join([dtype, *map(str, sizes)]),
        "attrs": attrs,
        "inputs": {
            key: {"dtype": dtype, "shape": shape, "data": data | {"seed": seed}}
            for seed, (key, shape) in enumerate(inputs.items())
        },
        "outputs": {key: {"dtype": d, "shape": shape} for key, (d, shape) in outputs.items()},
    }


def from_entry(name, case_entry):
    [case] = parse_cases(json.dumps({"cases": [case_entry]}))
    return workload(name, case)


def sized(name, dtype, sizes, **tunables):
    return from_entry(name, entry(name, dtype, sizes) | {"tunables": tunables})


def near_boundary(rng, largest):
    """A size at, or just beside, a small multiple of a power of two."""
    size = 2 ** int(rng.integers(0, largest.bit_length())) * int(rng.choice([1, 1, 3]))
    return max(1, min(size, largest) + int(rng.choice([-8, -1, 0, 0, 1, 3, 8])))


def random_sizes(name, rng):
    if name == "matmul":
        return [near_boundary(rng, largest) for largest in (160, 160, 160)]
    if name in ("reduce_sum", "prefix_sum"):
        return [near_boundary(rng, 40_000)]
    columns = near_boundary(rng, 20_000)
    rows = near_boundary(rng, max(1, 1000 // columns) if name != "topk" else 2)
    if name == "topk":
        return [rows, columns, min(columns, near_boundary(rng, 32))]
    return [rows, columns]


def awkward(name, dtype, count):
    """Random sizes with random contents, the same on every run."""
    rng = np.random.default_rng([NAMES.index(name), (*DTYPES[name], "bfloat16").index(dtype)])
    return [sized(name, dtype, random_sizes(name, rng)).redrawn(seed) for seed in range(count)]
