"""A reference in PyTorch, in a child of its own that no implementation ever enters."""

import mmap
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from runner.child.requests import Answer, BaseSession, read_case, read_problem
from runner.devices.layout import BufferLayout
from runner.pytorch import backward, problem_file, rounding
from runner.pytorch import problem as problems
from runner.pytorch.fake_cuda import cuda_as
from runner.pytorch.task import Task
from zoo.cases import Array, Signature, Tensor, passes
from zoo.cases.constants import CONSTANTS
from zoo.cases.nesting import listed
from zoo.cases.task_data import DATA
from zoo.errors import InputError

# To find out whether a task's checker minds an output's type.
_OTHER_TYPES = {
    **dict.fromkeys((torch.float16, torch.bfloat16, torch.float64), torch.float32),
    **{torch.float32: torch.float64, torch.int32: torch.int64, torch.int64: torch.int32},
}


class Ordering(NamedTuple):
    operation: str
    keys: Any
    axis: int
    indices: Any


class Session(BaseSession):
    """Arrays come and go through the transfer file: the inputs, and after them the outputs."""

    def load(self, problem: Mapping[str, Any], device: str) -> None:
        problems.set_up()
        self._path, self._problem = read_problem(problem)
        self._device = torch.device(device)
        if self._device.type == "cuda":
            torch.cuda.set_device(self._device)
        self._constants: Mapping[str, Any] = {}
        if self._problem.is_task:
            with self._as_cuda():
                self._task = Task(self._path)
            # By the cases whose answer its checker has passed: whether it does so in other types.
            self._takes_any_type: dict[str, bool] = {}
            return
        self._module = problem_file.load_problem(self._path)
        # The watch would turn some of PyTorch's fast paths off.
        self._may_order = bool(re.search(rb"topk|sort", self._path.read_bytes()))
        self._in_eval = False

    def generate(self, case: Any, generator: str, seed: int, params: Mapping[str, Any]) -> Answer:
        """Put what the file's function makes among the inputs."""
        case = self._read(case)
        if self._problem.is_task:
            # On the device, as GPU MODE does: some generators factorise large matrices.
            with self._as_cuda():
                nesting, made = self._task.flatten(self._task.generate(params, seed))
            if nesting != case.attrs.get(DATA):
                raise InputError(f"generate_input gave {nesting}, and not what attrs.{DATA} says")
        elif not hasattr(self._module, generator):
            raise InputError(f'defines no generator "{generator}"')
        else:
            problem_file.seed(seed)
            generate = getattr(self._module, generator)
            seeds = problems.shifting_seeds(seed) if self._problem.is_model else nullcontext()
            # On the CPU, so that a case holds the same numbers on every machine.
            with cuda_as("cpu"), seeds:
                made = generate(dict(params), torch.device("cpu")) if params else generate()
        given = [name for name in case.inputs if name not in passes.upstream(case)]
        made = made if isinstance(made, dict) else dict(zip(given, made, strict=True))
        inputs, _ = self._arrays(case)
        for name in (names := [name for name in case.inputs if name in made]):
            _store(name, made[name], inputs[name], case.inputs[name])
        return {"strides": {name: _strides(made[name]) for name in names}}

    def solve(self, case: Any, with_noise: bool) -> Answer:
        self._with_noise = with_noise
        solve = self._solve_task if self._problem.is_task else self._solve
        return self._freeing(solve(self._read(case)))

    def compare(self, case: Any) -> Answer:
        """What a task's checker says of the outputs in the file."""
        with self._as_cuda():
            return self._freeing({"fault": self._fault(self._read(case))})

    def _freeing(self, answer: Answer) -> Answer:
        if self._device.type == "cuda":
            with suppress(RuntimeError):
                torch.cuda.empty_cache()
        return answer

    def _as_cuda(self) -> AbstractContextManager[None]:
        return cuda_as("cpu") if self._device.type == "cpu" else nullcontext()

    def _solve_task(self, case: Signature) -> Answer:
        function = self._task.flat(self._task.module.ref_kernel, case, converts=True)
        with self._as_cuda():
            returned, needs_autograd = problems.with_autograd_if_needed(
                lambda: function(*self._given(case).values())
            )
            results = dict(zip(case.outputs, returned, strict=True))
            for name, array in self._arrays(case)[1].items():
                _store(name, results[name], array, case.outputs[name])
            strides = {name: list(tensor.stride()) for name, tensor in results.items()}
            del returned, results
            # A checker that cannot run here would call every solution wrong.
            if (key := repr(case)) not in self._takes_any_type:
                if fault := self._fault(case):
                    raise InputError(f"its own checker refuses its reference's answer: {fault}")
                self._takes_any_type[key] = not self._fault(case, _OTHER_TYPES)
        habits = {"strides": strides, "autograd": needs_autograd}
        habits["any_type"] = self._takes_any_type[key]
        return {"habits": habits, "open_order": "", "ties": {}}

    def _given(self, case: Signature) -> dict[str, Any]:
        """The inputs, then a buffer for each output."""
        inputs, outputs = self._arrays(case)
        buffers = {n: torch.zeros_like(_tensor(a), device=self._device) for n, a in outputs.items()}
        return self._arguments(case, inputs) | buffers

    def _fault(self, case: Signature, types: Mapping[Any, Any] = {}) -> str:
        tensors = {name: _tensor(array) for name, array in self._arrays(case)[1].items()}
        outputs = {
            name: tensor.to(self._device, types.get(tensor.dtype, tensor.dtype), copy=True)
            for name, tensor in tensors.items()
        }
        return self._task.fault(case.attrs, self._given(case), outputs)

    def _solve(self, case: Signature) -> Answer:
        """The answer says how it ran, and which outputs it could as well have ordered otherwise."""
        inputs, outputs = self._arrays(case)
        call, needs_autograd = problems.with_autograd_if_needed(lambda: self._call(case, inputs))
        arguments, results, orderings = call
        names = [name for name in case.outputs if name not in case.in_place]
        for name, tensor in case.outputs.items():
            _store(name, results[name], outputs[name], tensor)
        given = {_address(each) for each in arguments.values() if torch.is_tensor(each)}
        tensors = {name: results[name] for name in names if torch.is_tensor(results[name])}
        strides = {
            n: None if _address(t) in given else list(t.stride()) for n, t in tensors.items()
        }
        habits = {"strides": strides, "autograd": needs_autograd, "in_eval": self._in_eval}
        return {
            "habits": habits | {"weight_bytes": self._weight_bytes},
            "open_order": orderings[0].operation if orderings else "",
            "ties": dict(self._send_keys(tensors, orderings)),
        }

    def _call(
        self, case: Signature, inputs: Mapping[str, Array]
    ) -> tuple[dict[str, Any], dict[str, Any], list[Ordering]]:
        """A model is built anew each time, so that it holds no memory while others are timed."""
        arguments = self._arguments(case, inputs)
        with torch.no_grad():
            model = problems.reference_of(
                self._module, self._problem, self._device, in_eval=self._in_eval
            )
        self._weight_bytes = _weight_bytes(model)
        before, watch = self._random_state(), TieWatch()
        with watch if self._may_order else nullcontext():
            results = _run(model, case, arguments)
        if self._problem.turns_dropout_off and not self._in_eval and self._random_state() != before:
            self._in_eval = True
            del arguments, model, results
            return self._call(case, inputs)
        if self._with_noise:
            again, solve = partial(self._arguments, case, inputs), partial(_run, model, case)
            self._send_after(case, rounding.noise_and_truths(model, case, again, solve, results))
        return arguments, results, watch.open

    def _send_after(self, case: Signature, blocks: Sequence[Sequence[Any]]) -> None:
        """After the outputs, and each laid out as they are."""
        layout = BufferLayout.of(case.outputs)
        block = np.zeros(layout.nbytes, np.uint8)
        with open(self.transfer_fd, "r+b", closefd=False) as file:
            file.seek(BufferLayout.of(case.inputs).nbytes + layout.nbytes)
            for tensors in blocks:
                for array, tensor in zip(layout.unpack(block).values(), tensors, strict=True):
                    _tensor(array).copy_(tensor.detach())
                file.write(block.data)

    def _arguments(self, case: Signature, inputs: Mapping[str, Array]) -> dict[str, Any]:
        return {
            name: self._on_device(array, case.inputs[name])
            if array.ndim
            else problems.as_argument(name, array[()], self._problem, self._device)
            for name, array in inputs.items()
        }

    def _random_state(self) -> list[list[int]]:
        on_gpu = [torch.cuda.get_rng_state(self._device)] if self._device.type == "cuda" else []
        return [state.tolist() for state in (torch.get_rng_state(), *on_gpu)]

    def _on_device(self, array: Array, declared: Tensor) -> Any:
        """`to` alone would close the gaps between a slice's rows."""
        tensor = _tensor(array)
        if declared.strides is None:
            return tensor.to(self._device, copy=True)
        span = tensor.as_strided([declared.nbytes // array.itemsize], [1])
        return span.to(self._device, copy=True).as_strided(declared.shape, declared.strides)

    def _send_keys(
        self, outputs: Mapping[str, Any], orderings: Sequence[Ordering]
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        """For each output that is an ordering's indices. They go at the end of the file."""
        for name, output in outputs.items():
            for _, keys, axis, indices in [] if output.is_floating_point() else orderings:
                if torch.equal(output.to(indices), indices):
                    array = (keys.double() if keys.is_floating_point() else keys).cpu().numpy()
                    with open(self.transfer_fd, "ab", closefd=False) as file:
                        place = {"offset": file.tell(), "dtype": array.dtype.name}
                        file.write(array.tobytes())
                    yield name, {**place, "shape": array.shape, "axis": axis}
                    break

    def _read(self, described: Mapping[str, Any]) -> Signature:
        """The case, with the problem loaded for its constants."""
        case = read_case(described)
        if (constants := case.attrs.get(CONSTANTS, {})) != self._constants:
            self._module, self._constants = (
                problem_file.load_problem(self._path, constants),
                constants,
            )
        return case

    def _arrays(self, case: Signature) -> tuple[dict[str, Array], dict[str, Array]]:
        inputs, outputs = BufferLayout.of(case.inputs), BufferLayout.of(case.outputs)
        block = np.frombuffer(mmap.mmap(self.transfer_fd, inputs.nbytes + outputs.nbytes), np.uint8)
        return inputs.unpack(block), outputs.unpack(block[inputs.nbytes :])


def _run(model: Any, case: Signature, arguments: dict[str, Any]) -> dict[str, Any]:
    """Each output by its name."""
    function = partial(model, **backward.keywords(model, case))
    if passes.gradients(case):
        weights = backward.weights_of(model, case.inputs)
        returned = backward.Passes(function, case, arguments, weights.copy)()
    else:
        returned = function(*arguments.values())
    names = [name for name in case.outputs if name not in case.in_place]
    if not (results := problems.with_in_place(returned, case)):
        values = listed(returned, names) if names else []
        if len(values) != len(names):
            raise InputError(f"returned {len(values)} outputs, but the case has {len(names)}")
        results = arguments | dict(zip(names, values, strict=True))
    return {name: results[name] for name in case.outputs}


def _tensor(array: Array) -> Any:
    """Over the same memory. PyTorch takes no array of bfloat16 or float8 as such."""
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def _store(name: str, value: Any, array: Array, declared: Tensor) -> None:
    tensor = torch.as_tensor(value, dtype=None if torch.is_tensor(value) else _tensor(array).dtype)
    if tuple(tensor.shape) != declared.shape:
        shapes = f"the shape {list(tensor.shape)}, not {list(declared.shape)}"
        raise InputError(f"gave {name} {shapes} as the case says")
    if declared.strides is None:
        _tensor(array).copy_(tensor.detach())
    else:
        # PyTorch refuses to write where elements overlap.
        dense = np.empty(array.shape, array.dtype)
        _tensor(dense).copy_(tensor.detach())
        array[...] = dense


def _strides(value: Any) -> list[int] | None:
    return list(value.stride()) if torch.is_tensor(value) and not value.is_contiguous() else None


def _weight_bytes(model: Any) -> int:
    """Of the tensors that it was built with. A function has none."""
    layers = model.modules() if isinstance(model, torch.nn.Module) else ()
    held = filter(torch.is_tensor, tree_leaves([vars(layer) for layer in layers]))
    dense = [t for t in held if t.layout == torch.strided and not torch.nn.parameter.is_lazy(t)]
    return sum({_address(each): each.untyped_storage().nbytes() for each in dense}.values())


def _address(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


class TieWatch(TorchFunctionMode):  # type: ignore[misc]
    """Notices where a reference orders equal values, which PyTorch leaves open."""

    def __init__(self) -> None:
        super().__init__()
        # Each one that could as well have come out otherwise.
        self.open: list[Ordering] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = function(*args, **kwargs or {}), getattr(function, "__name__", "")
        if read := {"topk": _topk, "sort": _sort, "argsort": _sort}.get(name):
            keys, axis, is_open = read(*args, **kwargs or {})  # type: ignore[operator]
            if is_open:
                indices = result if name == "argsort" else result[1]
                self.open.append(Ordering(name, keys.detach().clone(), axis, indices.clone()))
        return result


def _topk(
    input: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True, **more: Any
) -> tuple[Any, int, bool]:
    dim = more.get("axis", dim)
    if not input.ndim:
        return input, dim, False
    leading = input.topk(min(k + 1, input.shape[dim]), dim, largest).values
    return input, dim, not sorted or _repeats(leading, dim)


def _sort(
    input: Any, dim: int = -1, descending: bool = False, stable: bool = False, **more: Any
) -> tuple[Any, int, bool]:
    dim = more.get("axis", dim)
    return input, dim, bool(input.ndim) and not stable and _repeats(input.sort(dim).values, dim)


def _repeats(ordered: Any, dim: int) -> bool:
    ordered = ordered.movedim(dim, 0)
    return bool((ordered[1:] == ordered[:-1]).any())
