"""Running a user's model without changing it, and finding where its time goes."""

import copy
import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from kernel_zoo import _modules
from kernel_zoo._evaluator import Error
from kernel_zoo._recording import copied

# What stands in a module's place. It gets the module, its `forward`, and the arguments.
Wrapper = Callable[..., Any]

_FEWEST_RUNS, _MOST_RUNS, _ENOUGH_S = 5, 100, 2.0
# About half a millisecond.
_HEAD_START_CYCLES = 10**6


@dataclass(eq=False)
class Call:
    module: Any
    parent: "Call | None"
    is_leaf: bool = True
    # Its part of the model's time, without that of the calls inside it.
    share: float = 0.0

    def outwards(self) -> list["Call"]:
        return [self, *(self.parent.outwards() if self.parent else ())]


class Subject:
    """A model with its inputs. Every run starts from the state that they were given in."""

    def __init__(self, model: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.model, self._inputs = model, (tuple(args), dict(kwargs))
        tensors = filter(torch.is_tensor, [*tree_leaves(self._inputs), *model.parameters()])
        devices = {each.device for each in tensors} - {torch.device("cpu")}
        if len(devices) > 1 or any(each.type != "cuda" for each in devices):
            names = ", ".join(sorted(map(str, devices)))
            raise Error(f"the model must be on the CPU or on one GPU, but is on {names}")
        if any(map(torch.nn.parameter.is_lazy, model.parameters())):
            raise Error("the model has lazy parameters; run it once before you trace it")
        self.gpu = next(iter(devices), None)

    @contextmanager
    def ready(self, wrapper: Wrapper | None) -> Iterator[Callable[[], Any]]:
        """One run, in which `wrapper` gets each call. A hook would turn fast paths off."""
        modules, numbers = list(self.model.modules()), random.getstate()
        states = [vars(module) for module in modules]
        held = [v for state in states for v in state.values() if isinstance(v, dict | list)]
        saved = [(each, copy.copy(each)) for each in (*states, *held)]
        copies: dict[int, Any] = {}

        def twin(value: Any) -> Any:
            if id(value) not in copies:
                copies[id(value)] = (copied if torch.is_tensor(value) else copy.deepcopy)(value)
            return copies[id(value)]

        try:
            _modules.undo(self.model)
            for module in modules:
                for store in (vars(module), module._buffers):
                    store.update({n: twin(v) for n, v in store.items() if torch.is_tensor(v)})
                if wrapper:
                    vars(module)["forward"] = partial(wrapper, module, module.forward)
            args, kwargs = tree_map(twin, self._inputs)
            with torch.random.fork_rng([self.gpu] if self.gpu else []), torch.no_grad():
                yield partial(self.model, *args, **kwargs)
        finally:
            random.setstate(numbers)
            for container, content in saved:
                container.clear()
                (container.update if isinstance(container, dict) else container.extend)(content)


class _Timeline:
    """The time from each start or end of a call to the next."""

    def __init__(self, gpu: Any) -> None:
        # The module whose call starts, or None where one ends.
        self.steps: list[Any] = []
        self._gpu, self._marks = gpu, list[Any]()
        # A thread's own time, which other programs on the machine do not add to.
        self._now = self._on_gpu if gpu else time.thread_time

    def __call__(self, module: Any, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
        self.steps.append(module)
        self._marks.append(self._now())
        try:
            return forward(*args, **kwargs)
        finally:
            self._marks.append(self._now())
            self.steps.append(None)

    def _on_gpu(self) -> Any:
        """The GPU waits while the next launches queue up, so a span holds its work alone."""
        end, start = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        with torch.cuda.device(self._gpu):
            end.record()
            torch.cuda._sleep(_HEAD_START_CYCLES)
            start.record()
        return end, start

    def spans_s(self) -> list[float]:
        if not self._gpu:
            return [end - start for start, end in pairwise(self._marks)]
        torch.cuda.synchronize(self._gpu)
        return [start.elapsed_time(end) / 1000 for (_, start), (end, _) in pairwise(self._marks)]


def profile(subject: Subject) -> tuple[list[Call], float]:
    """The calls of one run in their order, the model's own first, and the run's time."""
    runs: list[list[float]] = []
    steps, started = None, time.perf_counter()
    # The first two warm up.
    while len(runs) < 2 + (
        _MOST_RUNS if time.perf_counter() - started < _ENOUGH_S else _FEWEST_RUNS
    ):
        with subject.ready(timeline := _Timeline(subject.gpu)) as run:
            run()
        if len(runs) > 1 and timeline.steps != steps:
            raise Error("the model calls other modules from run to run, so it has no one profile")
        steps = timeline.steps
        runs.append(timeline.spans_s())
    idle = _Timeline(subject.gpu)
    for _ in range(50):
        idle(None, int)
    cost_s = statistics.median(idle.spans_s())
    spans_s = [max(statistics.median(each) - cost_s, 0) for each in zip(*runs[2:], strict=True)]
    total_s = max(sum(spans_s), _waited_s(subject) if subject.gpu else 0, 1e-9)
    calls: list[Call] = []
    inside = None
    for module, span_s in zip(timeline.steps, spans_s, strict=False):
        if module is not None:
            if inside:
                inside.is_leaf = False
            calls.append(inside := Call(module, inside))
        elif inside:
            inside = inside.parent
        if inside:
            inside.share += span_s / total_s
    return calls, total_s


def _waited_s(subject: Subject) -> float:
    """A plain run on a GPU, which also takes the time in which that waits for Python."""
    times_s = []
    for _ in range(_FEWEST_RUNS):
        with subject.ready(None) as run:
            torch.cuda.synchronize(subject.gpu)
            started = time.perf_counter()
            run()
            torch.cuda.synchronize(subject.gpu)
            times_s.append(time.perf_counter() - started)
    return statistics.median(times_s)
