"""Solutions as PyTorch's users write them, made to look like any other implementation."""

import importlib
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import torch

from runner.pytorch import backward, problem_file
from runner.pytorch import problem as problems
from runner.pytorch.autograd_functions import sole_function
from runner.pytorch.task import Task
from runner.pytorch.weights import Build, ModelWeights
from runner.reasons import CaseFailure, Reason
from runner.toolchain.cache import cached_folder
from zoo.cases import Signature, passes
from zoo.cases.constants import CONSTANTS
from zoo.errors import some_of
from zoo.problem_kinds import TorchProblem
from zoo.solution_files import SolutionFile
from zoo.sources import NATIVE_SUFFIXES

Run = Callable[[Mapping[str, Any], Mapping[str, Any]], Any]
_FLAGS = {"cflags": "extra_cflags", "cuda_cflags": "extra_cuda_cflags", "ld_flags": "extra_ldflags"}

# What may stand for a GPU MODE task's `ref_kernel`.
_NESTED = ("custom_kernel", "optimize")


class Prepared(NamedTuple):
    run: Run
    ways: int
    # What to add to the error of a wrong output.
    hint: str


def unpack(solution: SolutionFile) -> Path:
    """Its entry file. Triton reads a kernel's source from its file, and names caches after it."""

    def fill(folder: Path) -> None:
        for name, text in solution.sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, "utf-8")

    folder = cached_folder(f"solution-{solution.digest[:32]}", fill)
    # Its files import each other by their plain names.
    sys.path.append(str(folder))
    importlib.invalidate_caches()
    return folder / solution.entry_file


def build(solution: SolutionFile, entry: Path) -> ModuleType:
    """One in CUDA or C++ is an extension of PyTorch, as both formats build it."""
    from torch.utils.cpp_extension import load

    code = "\n".join(solution.sources.values())
    if not (module := re.search(r"PYBIND11_MODULE\s*\(\s*(\w+)", code)):
        why = "it has no PYBIND11_MODULE, and only PyTorch's binding is supported, not TVM FFI"
        raise CaseFailure(Reason.UNAVAILABLE, why)
    folder = entry.parents[solution.entry_file.count("/")]
    built: ModuleType = load(
        "solution" if module[1] == "TORCH_EXTENSION_NAME" else module[1],
        [str(folder / name) for name in solution.sources if name.endswith(NATIVE_SUFFIXES)],
        extra_include_paths=[str(folder)],
        **{_FLAGS[kind]: list(flags) for kind, flags in solution.flags.items()},
    )
    return built


class TorchSolution:
    """A file with a model, `custom_kernel`, `optimize(reference)` or a function of tensors."""

    def __init__(
        self,
        module: ModuleType,
        problem: tuple[Path, TorchProblem] | None,
        device: str,
        described: SolutionFile | None = None,
    ) -> None:
        torch.set_grad_enabled(False)
        self._module, self._device, self._described = module, torch.device(device), described
        self._problem_file = problem[0] if problem else None
        self._problem = problem[1] if problem else TorchProblem()
        self.SYNCHRONIZES = getattr(module, "SYNCHRONIZES", False)
        names = [described.function] if described else ["ModelNew", "optimize", "run", "Model"]
        names = ["custom_kernel"] * self._problem.is_task + names
        entries = {name: getattr(module, name) for name in names if hasattr(module, name)}
        if problem and not described and (function := sole_function(module)):
            if getattr(entries.get("Model"), "__module__", "") == problem_file.MODULE:
                del entries["Model"]
            entries["Function"] = function
        if not entries:
            raise CaseFailure(Reason.BUILD, f"the solution defines no function {names[0]}")
        self._name, self._entry = name, _ = next(iter(entries.items()))
        if name == "optimize" and not (described or problem):
            raise CaseFailure(Reason.BUILD, "optimize needs a kernel whose reference is in PyTorch")
        if self._device.type == "cuda":
            torch.cuda.set_device(self._device)

    def prepare(self, case: Signature, habits: Mapping[str, Any], way: int) -> Prepared:
        """`habits` are the reference's. `way` chooses among those in which a model can be built."""
        torch.set_grad_enabled(False)
        function, like, ways, hint = self._function(case, habits, way)
        if self._problem_file and passes.gradients(case):
            return Prepared(self._passes(function, like, case), ways, hint)
        written = [name for name in case.outputs if name not in case.in_place]
        attrs = problem_file.keywords(like, case.attrs, len(case.inputs))
        writes = self._writes(function, len(case.inputs), len(written), attrs)
        takes_outputs = writes or (self._problem.is_task and self._name in _NESTED)
        # A function records no graph unless it asks for one. A model would, for its parameters.
        has_autograd = habits.get("autograd") or bool(habits and not self._problem.is_model)
        gradients = () if writes else habits.get("gradients", ())
        torch.set_grad_enabled(has_autograd or bool(gradients))
        in_place = {name: list(case.inputs).index(name) for name in case.in_place}

        def bind(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Callable[[], Any]:
            arguments = [self._argument(name, inputs[name], case) for name in case.inputs]
            named = zip(case.inputs, arguments, strict=True)
            leaves = backward.floating([a for name, a in named if passes.GRAD + name in gradients])
            for leaf in leaves:
                leaf.requires_grad_()
            arguments += (torch.from_dlpack(outputs[name]) for name in written * takes_outputs)
            tensors = [each for each in arguments if torch.is_tensor(each)]

            def call() -> Any:
                # The runner changes them behind PyTorch's back, and a right cache goes by this.
                torch.autograd.graph.increment_version(tensors)
                # A gradient must not add up from call to call.
                for leaf in leaves:
                    leaf.grad = None
                if has_autograd and not leaves and any(map(_requires_grad, arguments)):
                    arguments[:] = [a.detach() if _requires_grad(a) else a for a in arguments]
                returned = function(*arguments, **attrs)
                if in_place:
                    returned = _written(
                        returned, case, {n: arguments[i] for n, i in in_place.items()}
                    )
                return None if writes else returned

            return call

        return Prepared(_binding(bind, bool(written) and not writes), ways, hint)

    def _passes(self, function: Any, like: Any, case: Signature) -> Run:
        """For a backward case, or the forward pass of one."""
        attrs, above = backward.keywords(like, case), passes.upstream(case)
        counts = len(case.inputs) - len(above), len(above or case.outputs)
        if self._writes(function, *counts, attrs):
            why = f"a backward case needs autograd, so {self._name} must return its outputs"
            raise CaseFailure(Reason.UNSUPPORTED, why)

        @cache
        def weights() -> backward.Weights:
            holder = function if isinstance(function, torch.nn.Module) else like
            return backward.matching_weights(holder, self._reference(case, "cpu"), case)

        def bind(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> backward.Passes:
            arguments = {name: self._argument(name, inputs[name], case) for name in case.inputs}
            return backward.Passes(partial(function, **attrs), case, arguments, weights)

        return _binding(bind, True, has_forward=bool(above))

    def _reference(self, case: Signature, device: Any, in_eval: bool = False) -> Any:
        assert self._problem_file
        source = problem_file.load_problem(self._problem_file, case.attrs.get(CONSTANTS, {}))
        model = problems.reference_of(source, self._problem, device, in_eval=in_eval)
        # That copy of its weights would count as the solution's memory.
        vars(source).pop(problems.VALUES, None)
        return model

    def _function(
        self, case: Signature, habits: Mapping[str, Any], way: int
    ) -> tuple[Any, Any, int, str]:
        """What to call, whose parameters that has, and the rest of a Prepared."""
        own, problem = self._entry, self._problem
        if self._problem_file and problem.is_task and self._name in _NESTED:
            task = Task.at(self._problem_file)
            own = own(task.module.ref_kernel) if self._name == "optimize" else own
            # Its checker may take outputs of any type. Their conversion is then timed.
            flat = task.flat(own, case, converts=self._name == "optimize" or habits["any_type"])
            return flat, flat, 1, ""
        if self._described or self._name == "run":
            return own, own, 1, ""
        in_eval = bool(habits.get("in_eval"))
        if self._name in ("optimize", "Function"):
            reference = self._reference(case, self._device, in_eval)
            if self._name == "optimize":
                return own(reference), reference, 1, ""
            applied = backward.applying(own, reference, case)
            return applied, reference if problem.is_model else applied, 1, ""
        constants = case.attrs.get(CONSTANTS, {})
        source = self._problem_file and problem_file.load_problem(self._problem_file, constants)
        if source and problem.is_model and "reference" in sys.modules:
            # Its classes stay, or `super(Model, self)` would fail in one that derives from them.
            sizes = {name: each for name, each in vars(source).items() if not callable(each)}
            vars(sys.modules["reference"]).update(sizes)
        make, hint, state = problem_file.maker(own, source or self._module), "", None
        modes = [in_eval, not in_eval] if problem.turns_dropout_off else [False]
        build, mode = divmod(way, len(modes))
        if source and problem.is_model and problem.has_weights:
            weights, plain = ModelWeights(problem_file.maker(source.Model, source)), Build(make)
            ways = weights.ways_for(plain)
            # kernelbench.com's solutions count on a state dict, and may repack it as they load it.
            if self._name == "Model":
                state = weights.model().state_dict()
                ways = ways[:1] * bool(state) + ways
            values, count = ways[build % len(ways)](), len(ways)
            model = Build(make, values).model if values.first or values.final else plain.model
            if unnamed := weights.unnamed_by(plain):
                hint = f". The model's {some_of(unnamed)} get other values than they start with;"
                hint += " to be sure of getting them, give your parameters those names"
        else:
            model, count = make(), 1
        model = problems.ready(model, problem, self._device, in_eval=modes[mode])
        if state is not None and build % count == 0:
            # With other names or shapes, it has its weights as a `ModelNew` does.
            with suppress(RuntimeError):
                model.load_state_dict({name: each.to(self._device) for name, each in state.items()})
        return model, model, count * len(modes), hint

    def _writes(self, function: Any, inputs: int, outputs: int, attrs: Mapping[str, Any]) -> bool:
        """Whether it takes the outputs as its last arguments."""
        if not self._described and self._name != "run":
            return False
        stated = self._described.writes_outputs if self._described else None
        if self._described and not self._described.is_python:
            # pybind11 writes the signature only as text.
            return ") -> None" in (function.__doc__ or "") if stated is None else stated
        for writes in (False, True) if stated is None else (stated,):
            with suppress(TypeError):
                inspect.signature(function).bind(*range(inputs + outputs * writes), **attrs)
                return writes
        counts = {
            False: f"the {inputs} inputs",
            True: f"the {inputs} inputs, then the {outputs} outputs",
        }
        wanted = " or ".join(counts.values()) if stated is None else counts[stated]
        origin = f'; it is a solution of "{self._described.definition}"' if self._described else ""
        raise CaseFailure(Reason.BUILD, f"{self._name} must take {wanted}{origin}")

    def _argument(self, name: str, value: Any, case: Signature) -> Any:
        if case.inputs[name].shape:
            return torch.from_dlpack(value)
        return problems.as_argument(name, value, self._problem, self._device)


def _binding(bind: Run, returns_outputs: bool, *, has_forward: bool = False) -> Run:
    """`bind` makes a call on given buffers. A case's own stay the same, so it is asked once."""
    bound: list[Any] = []

    def call_on(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
        bound.append(bind(inputs, outputs))
        return bound[0]

    def run(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
        return (bound[0] if bound else call_on(inputs, outputs))()

    # The runner then need not find out from the first call whether it returns its outputs.
    vars(run).update(bind=bind, returns_outputs=returns_outputs)
    if has_forward:
        vars(run)["forward"] = lambda *views: (bound[0] if bound else call_on(*views)).forward()
    return run


def _requires_grad(argument: Any) -> bool:
    return getattr(argument, "requires_grad", False)


def _written(returned: Any, case: Signature, in_place: Mapping[str, Any]) -> Any:
    """The other outputs. Code that returns an in-place tensor's new value pays for the copy."""
    if not (by_name := problems.with_in_place(returned, case)):
        return returned
    for name, tensor in in_place.items():
        if (value := by_name.pop(name)).dtype != tensor.dtype:
            detail = f"it returned {name} as {value.dtype}, and not {tensor.dtype}"
            raise CaseFailure(Reason.WRONG, detail)
        if value is not tensor:
            tensor.data.copy_(value.detach())
    return by_name
