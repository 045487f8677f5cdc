"""Sending a call to the winner that was checked on one like it, or else to the reference."""

import copy
import itertools
import json
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from runner.exporting.runtime import arrays, trial, winners
from runner.exporting.runtime.arrays import is_array, is_tensor, needs_gradient, torch
from runner.exporting.runtime.cases import Table, as_json, fits, misuse, packed
from runner.exporting.runtime.numpy_reference import NumpyReference
from runner.exporting.runtime.winners import Call
from zoo.cases.nesting import listed

_HIT = "hit"
# What is remembered of earlier calls. A model that generates text has new shapes at each length.
_MOST_SHAPES, _MOST_WAYS = 1024, 16


def _false() -> bool:
    return False


_is_compiling = torch.compiler.is_compiling if torch else _false
_is_grad_enabled = torch.is_grad_enabled if torch else _false
_forward_ad: Any = torch.autograd.forward_ad if torch else type("Off", (), {"_current_level": -1})


class Kernel:
    def __init__(self, root: Path, name: str, table: Table, operator: Any) -> None:
        self.name, self.table, self._operator = name, table, operator
        self.folder = root / "_kernels" / name
        self.counts: Counter[str] = Counter()
        self.cases: list[Table] = []
        self._loaded: dict[Any, Call | None] = {}
        # A winner may have scratch memory, so it serves one thread at a time.
        self._lock = threading.RLock()
        if table["form"] == "numpy":
            self.reference: Any = NumpyReference(self.folder, table)
        elif torch:
            from runner.exporting.runtime.torch_references import FunctionReference, ModelReference

            kind = ModelReference if table["form"] == "model" else FunctionReference
            self.reference = kind(self.folder, table)
        else:
            self.function: Call = self._needs_pytorch
            return
        self.cases = [case for case in table["cases"] if case["winners"]]
        # A call may leave out an attr that all the cases agree on.
        first, *rest = map(self.reference.attrs_of, table["cases"])
        self._defaults = {n: v for n, v in first.items() if all(each.get(n) == v for each in rest)}
        self.attempt, self.function = self._dispatcher(True), self._dispatcher(False)
        self.function.__doc__ = table["usage"]

    def _needs_pytorch(self, *inputs: Any, **attrs: Any) -> None:
        raise ImportError(f"{self.name} needs PyTorch")

    def _dispatcher(self, may_decline: bool) -> Call:
        """With `may_decline` it returns None where it has no winner, and else the reference's."""
        counts, lock, ways = self.counts, self._lock, dict[Any, list[Any]]()
        choose = self._choose_in_patch if may_decline else self._choose
        place = next(n for n, s in enumerate(self.table["cases"][0]["inputs"]) if s and s["shape"])

        def dispatch(*inputs: Any, **attrs: Any) -> Any:
            if _is_compiling():
                found = self._in_graph(inputs, attrs)
                return found if may_decline or found is not None else self._fall_back(inputs, attrs)
            shape = getattr(inputs[place], "shape", None) if len(inputs) > place else None
            key = shape, len(inputs), _is_grad_enabled(), _forward_ad._current_level
            for is_alike, known_attrs, outcome, call in ways.get(key, ()):  # noqa: B007
                if is_alike(*inputs) and attrs == known_attrs:
                    break
            else:
                outcome, call = choose(inputs, attrs)
                if (is_alike := _guard(inputs)) and not any(map(is_array, attrs.values())):
                    if len(ways) >= _MOST_SHAPES or len(ways.get(key, ())) >= _MOST_WAYS:
                        ways.clear()
                    ways.setdefault(key, []).append((is_alike, copy.deepcopy(attrs), outcome, call))
            counts[outcome] += 1
            if call:
                with lock:
                    return call(*inputs)
            return None if may_decline else self._fall_back(inputs, attrs)

        return dispatch

    def _fall_back(self, inputs: Sequence[Any], attrs: Table) -> Any:
        reference = self.reference
        if _is_compiling() and self.table["form"] == "numpy":
            reference = torch.compiler.disable(reference.__call__)
        return reference(inputs, {**self._defaults, **attrs})

    def _choose_in_patch(self, inputs: Sequence[Any], attrs: Table) -> tuple[str, Call | None]:
        """Autocast is on only if it was so in the trace, and then it is part of the problem."""
        if not (inputs and torch._C._is_any_autocast_enabled()):
            return self._choose(inputs, attrs)
        kind = inputs[0].device.type
        outcome, call = _without_autocast(kind, self._choose, inputs, attrs)
        return outcome, call and partial(_without_autocast, kind, call)

    def _choose(self, inputs: Sequence[Any], attrs: Table) -> tuple[str, Call | None]:
        """What to count the call as, and its winner."""
        if not (given := [each for each in inputs if is_array(each) and each.shape]):
            return "the module's mode, arguments or hooks", None
        if not all(map(_is_ordinary, given)) or _is_transformed():
            return "autocast, a tracer or a special tensor", None
        like = given[0]
        places = {(is_tensor(each), arrays.gpu_of(each)) for each in given}
        if not (is_tensor(like) or self.table["form"] == "numpy"):
            raise misuse(self.table)
        if (number := self._case_like(inputs, attrs)) is None or len(places) > 1:
            return "no winner for these shapes, dtypes, strides or attrs", None
        case, gpu = self.cases[number], arrays.gpu_of(like)
        if not (chosen := case["winners"].get(arrays.model_name(gpu, is_tensor(like)))):
            return "no winner for this device", None
        trains = _is_grad_enabled() and any(map(needs_gradient, inputs))
        if not (winner := chosen.get("training" if trains else "forward")):
            return "no winner under autograd" if trains else "a winner only under autograd", None
        key = number, is_tensor(like), gpu, trains and tuple(map(needs_gradient, inputs))
        with self._lock:
            if key not in self._loaded:
                self._loaded[key] = self._load(case, winner, inputs, like, trains)
        return _HIT if self._loaded[key] else "the winner cannot run here", self._loaded[key]

    def _case_like(self, inputs: Sequence[Any], attrs: Table) -> int | None:
        attrs = as_json({**self._defaults, **attrs})
        for number, case in enumerate(self.cases):
            specs = itertools.zip_longest(inputs, case["inputs"])
            if all(fits(*pair) for pair in specs) and self.reference.is_call_of(case, attrs):
                return number
        return None

    def _load(
        self, case: Table, winner: Table, inputs: Sequence[Any], like: Any, trains: bool
    ) -> Call | None:
        def reference(*given: Any) -> Any:
            return self.reference(given, self.reference.attrs_of(case))

        in_pytorch, is_model = self.table["form"] != "numpy", self.table["form"] == "model"
        try:
            folder = self.folder / winner["folder"]
            call = winners.load(folder, winner, case, self.table, self.reference, like)
            call = trial.fit(call, reference if in_pytorch else None, case, is_model, inputs)
            call = trial.fit_for_autograd(call, inputs) if trains else call
        except Exception as error:
            why = f"{type(error).__name__}: {error}"
            message = (
                f"{self.name} falls back on {case['name']}, as {winner['file']} cannot be used"
            )
            warnings.warn(f"{message}. {why}", RuntimeWarning, stacklevel=4)
            return None
        return trial.aligned(call, case) if winner["needs_alignment"] else call

    def _in_graph(self, inputs: Sequence[Any], attrs: Table) -> Any:
        """Under torch.compile, a winner is one opaque operation, and so runs as it was checked."""
        tensors = [each for each in inputs if is_tensor(each)]
        number = (
            self._case_like(inputs, attrs) if tensors and all(t.dim() for t in tensors) else None
        )
        trains = _is_grad_enabled() and any(needs_gradient(each) for each in tensors)
        if number is not None and not trains and _takes(self, number, tensors[0].device):
            return packed(self._operator(self.name, number, tensors))
        _count(self)
        return None

    def from_graph(self, number: int, tensors: Sequence[Any]) -> list[Any]:
        rest, specs = iter(tensors), self.cases[number]["inputs"]
        inputs = [spec and (spec["value"] if "value" in spec else next(rest)) for spec in specs]
        with torch.no_grad():
            outputs = listed(self.function(*inputs, **self.reference.attrs_of(self.cases[number])))
        # An operation's output may be no view of its input.
        return [
            each.clone(memory_format=torch.contiguous_format)
            if each.storage_offset() or not each.is_contiguous() or _shares(each, tensors)
            else each
            for each in outputs
        ]


def _takes(kernel: Kernel, number: int, device: Any) -> bool:
    case = kernel.cases[number]
    gpu = device.index if device.type == "cuda" else None
    changed = {*kernel.table["scratch"], *(each["name"] for each in case["outputs"])}
    return (
        device.type in ("cpu", "cuda")
        and not torch._C._is_any_autocast_enabled()
        and not any(spec and spec["name"] in changed for spec in case["inputs"])
        and "forward" in case["winners"].get(arrays.model_name(gpu, True), ())
    )


def _count(kernel: Kernel) -> None:
    kernel.counts["compiled without a winner (counted once for each graph)"] += 1


# torch.compile runs these as it traces, and not in the graph.
vars(_takes)["_dynamo_marked_constant"] = vars(_count)["_dynamo_marked_constant"] = True


def _without_autocast(device_type: str, call: Call, *arguments: Any) -> Any:
    with torch.autocast(device_type, enabled=False):
        return call(*arguments)


def _shares(output: Any, inputs: Sequence[Any]) -> bool:
    start = output.untyped_storage().data_ptr()
    return any(each.untyped_storage().data_ptr() == start for each in inputs)


def _is_ordinary(array: Any) -> bool:
    if not is_tensor(array):
        return type(array).__name__ == "ndarray" and array.dtype.isnative
    return (
        type(array) in (torch.Tensor, torch.nn.Parameter)
        and (array.is_cpu or array.is_cuda)
        and array.layout == torch.strided
        and not (array.is_nested or array.is_neg() or array.is_conj())
    )


def _is_transformed() -> bool:
    """Whether PyTorch is doing more than run each operation as it is."""
    return torch is not None and bool(
        torch._C._is_any_autocast_enabled()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or torch.jit.is_tracing()
        or _forward_ad._current_level >= 0
    )


def _guard(inputs: Sequence[Any]) -> Callable[..., bool] | None:
    """A quick test of whether other inputs go the same way as these."""
    places = [n for n, each in enumerate(inputs) if is_tensor(each)]
    tensors = [inputs[n] for n in places]
    if not all(map(_is_ordinary, tensors)) or any(is_array(x) and not x.shape for x in inputs):
        return None
    if tensors:
        # What torch.compile checks its own inputs with. It also sees autocast, vmap and tracers.
        guards = torch._C._dynamo.guards.TensorGuards
        check = guards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check
        if len(tensors) == len(inputs):
            return check  # type: ignore[no-any-return]
    others = {n: _traits(each) for n, each in enumerate(inputs) if n not in places}

    def is_alike(*given: Any) -> bool:
        for place, traits in others.items():
            if type(given[place]) is not traits[0] or _traits(given[place]) != traits:
                return False
        return not places or check(*[given[n] for n in places])

    return is_alike


def _traits(value: Any) -> tuple[Any, ...]:
    if hasattr(value, "strides") and value.shape:
        return type(value), value.shape, value.strides, value.dtype, value.device
    return type(value), value


class Package:
    def __init__(self, root: Path, name: str) -> None:
        tables = json.loads((root / "kernels.json").read_text("utf-8"))["kernels"]
        operator = self._define(name.replace(".", "_")) if torch else None
        self.kernels = {each: Kernel(root, each, table, operator) for each, table in tables.items()}

    def _define(self, name: str) -> Any:
        """A package that is imported again gets another name for its operation."""
        names = (f"{name}_{number}" for number in itertools.count())
        name = next(each for each in names if not hasattr(getattr(torch.ops, each), "winner"))
        self._library = library = torch.library.Library(name, "FRAGMENT")
        library.define("winner(str kernel, int case, Tensor[] inputs) -> Tensor[]")

        def run(kernel: str, case: int, inputs: Sequence[Any]) -> list[Any]:
            return self.kernels[kernel].from_graph(case, inputs)

        def shapes(kernel: str, case: int, inputs: Sequence[Any]) -> list[Any]:
            outputs = self.kernels[kernel].cases[case]["outputs"]
            return [arrays.empty(each["shape"], each["dtype"], inputs[0]) for each in outputs]

        library.impl("winner", run, "CompositeExplicitAutograd")
        library.impl("winner", shapes, "Meta")
        return getattr(torch.ops, name).winner.default

    def traced(self) -> dict[str, Any]:
        """For each kernel that stands for a model's modules: which those are, and its `attempt`."""
        files = {name: kernel.folder / "modules.json" for name, kernel in self.kernels.items()}
        return {
            name: (json.loads(file.read_text("utf-8")), self.kernels[name].attempt)
            for name, file in files.items()
            if file.exists() and self.kernels[name].cases
        }

    def stats(self) -> dict[str, dict[str, Any]]:
        found = {}
        for name, kernel in self.kernels.items():
            reasons = dict(kernel.counts)
            hits = reasons.pop(_HIT, 0)
            found[name] = {"hits": hits, "fallbacks": sum(reasons.values()), "reasons": reasons}
        return found
