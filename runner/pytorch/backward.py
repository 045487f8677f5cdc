"""A backward case, as the reference and every solution run it: see zoo.cases.passes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from runner.pytorch import problem_file
from runner.pytorch.autograd_functions import further_arguments
from runner.reasons import CaseFailure, Reason
from zoo.cases import Signature, passes
from zoo.cases.nesting import listed
from zoo.cases.passes import GRAD
from zoo.errors import InputError


class Weight(NamedTuple):
    """One of the model's parameters, as the part of a solution's that begins at that element."""

    parameter: Any
    start: int = 0


Weights = Mapping[str, Weight]


def weights_of(model: Any, inputs: Any) -> dict[str, Weight]:
    """By the names of their gradients. A function has none."""
    named = model.named_parameters() if isinstance(model, torch.nn.Module) else ()
    return {GRAD + name + "_" * (name in inputs): Weight(each) for name, each in named}


def keywords(function: Any, case: Signature) -> dict[str, Any]:
    attrs = {name: value for name, value in case.attrs.items() if name != passes.PASS}
    return problem_file.keywords(function, attrs, len(case.inputs) - len(passes.upstream(case)))


def applying(function: Any, reference: Any, case: Signature) -> Callable[..., Any]:
    """A Function, on the inputs and then the model's parameters."""
    weights = [each.parameter for each in weights_of(reference, ()).values()]
    count = len(case.inputs) - len(passes.upstream(case))
    further = further_arguments(function, count, reference, case.attrs)
    return lambda *inputs: function.apply(*inputs, *weights, *further)


def floating(returned: Any, names: Sequence[str] = ()) -> list[Any]:
    return [t for t in listed(returned, names) if torch.is_tensor(t) and t.is_floating_point()]


class Passes:
    """Calling this gives the case's outputs. `forward` may be called first, outside the clock."""

    def __init__(
        self,
        function: Callable[..., Any],
        case: Signature,
        arguments: Mapping[str, Any],
        weights: Callable[[], Weights],
    ) -> None:
        """`weights` is called after the forward pass, which may be what makes them."""
        # Or a GPU's backward pass would run on a thread that has neither our stream nor profiler.
        torch.autograd.set_multithreading_enabled(False)
        self._function, self._case, self._weights = function, case, weights
        self._arguments, self._above = dict(arguments), passes.upstream(case)
        self._wanted = passes.gradients(case)
        self._graph: tuple[list[Any], list[Any], list[Weight]] | None = None

    def forward(self) -> None:
        self._graph = None
        # The runner changes them behind PyTorch's back, and a right cache goes by this.
        torch.autograd.graph.increment_version(filter(torch.is_tensor, self._arguments.values()))
        outputs, leaves = self._forward()
        held = leaves if leaves.keys() >= {*self._wanted} else {**self._weights(), **leaves}
        if unknown := [name for name in self._wanted if name not in held]:
            raise InputError(f"{unknown[0]} is the gradient of no floating input or parameter")
        if len(outputs) != len(self._above):
            counts = f"{len(outputs)} floating outputs, for the gradients {', '.join(self._above)}"
            raise CaseFailure(Reason.WRONG, f"its forward pass returned {counts}")
        pairs = zip(outputs, (self._arguments[name] for name in self._above), strict=True)
        if not (live := [(y, dy if y.ndim else dy.view(())) for y, dy in pairs if y.requires_grad]):
            why = "its output is detached; a torch.autograd.Function gives a kernel its backward"
            raise _missing(self._wanted[0], why)
        self._graph = [y for y, _ in live], [dy for _, dy in live], [held[n] for n in self._wanted]

    def __call__(self) -> list[Any]:
        if not self._above:
            return [y.detach() if y.ndim else y.detach()[None] for y in self._forward()[0]]
        if self._graph is None:
            self.forward()
        assert self._graph is not None
        (outputs, above, held), self._graph = self._graph, None
        found = torch.autograd.grad(outputs, [w.parameter for w in held], above, allow_unused=True)
        return list(map(self._part, self._wanted, held, found))

    def _forward(self) -> tuple[list[Any], dict[str, Weight]]:
        given = {n: each for n, each in self._arguments.items() if n not in self._above}
        leaves = {}
        for name, each in given.items():
            if GRAD + name in self._wanted and floating(each):
                given[name] = each.detach().requires_grad_()
                leaves[GRAD + name] = Weight(given[name])
        names = [n.removeprefix("d_") for n in self._above]
        names = names or [n.partition(" ")[2] for n in self._case.outputs]
        with torch.enable_grad():
            return floating(self._function(*given.values()), names if names[1:] else ()), leaves

    def _part(self, name: str, weight: Weight, gradient: Any) -> Any:
        if gradient is None:
            raise _missing(name, "the backward pass gave None for it")
        tensor = self._case.outputs[name]
        if gradient.is_sparse:
            gradient = gradient.to_dense()
        if weight.start or gradient.shape != tensor.shape:
            gradient = gradient.flatten()[weight.start :][: tensor.size].view(tensor.shape)
        return gradient.to(getattr(torch, tensor.dtype_name))


def _missing(name: str, why: str) -> CaseFailure:
    return CaseFailure(Reason.WRONG, f"{name} is missing: {why}")


def matching_weights(solution: Any, model: Any, case: Signature) -> Weights:
    """Where a solution holds each of the model's parameters.

    Their values tell, for it may have other names, or several in one. Among equal ones, a namesake
    comes first.
    """
    own, found = weights_of(solution, case.inputs), dict[str, Weight]()
    wanted = {n: w for n, w in weights_of(model, case.inputs).items() if n in case.outputs}
    for name in sorted(wanted, key=lambda name: name not in own):
        candidates = sorted(own, key=lambda n: (not own[n].parameter.requires_grad, n != name))
        taken = {(id(each.parameter), each.start) for each in found.values()}
        places = (p for n in candidates for p in _places(wanted[name].parameter, own[n].parameter))
        if place := next((p for p in places if (id(p.parameter), p.start) not in taken), None):
            if not place.parameter.requires_grad:
                raise _missing(name, "its parameter has requires_grad off")
            found[name] = place
    if lacking := [name for name in wanted if name not in found]:
        spare = sum(each.parameter.numel() for each in own.values() if each.parameter.requires_grad)
        why = f"none of its parameters holds the model's {lacking[0].removeprefix(GRAD)} as it is"
        if spare > sum(wanted[name].parameter.numel() for name in found):
            raise CaseFailure(Reason.UNAVAILABLE, f"{lacking[0]} cannot be checked, as {why}")
        raise _missing(lacking[0], why)
    return found


def _places(part: Any, whole: Any) -> Iterator[Weight]:
    wanted = part.detach().flatten().to(whole.device)
    flat = whole.detach().flatten().to(wanted.dtype)
    # It may be some rows of a larger one, as with gate and up projections that are fused.
    row = max(whole.shape[1:].numel(), 1)
    firsts = flat[: max(len(flat) - len(wanted) + 1, 0) : row]
    for start in ((firsts == wanted[0]).nonzero().flatten() * row).tolist():
        if torch.equal(flat[start : start + len(wanted)], wanted):
            yield Weight(whole, start)
