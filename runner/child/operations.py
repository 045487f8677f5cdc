"""Which library operations a call runs, and whether any of them is forbidden.

PyTorch's dispatcher reports each operation to its profiler, whether Python or C++ asked for it, and
with those that it runs in turn. The legacy profiler is used, because Kineto attaches CUPTI, which
slows every later launch. Other libraries are seen by the Python functions that ran.
"""

import cProfile
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from runner.reasons import CaseFailure, Reason
from zoo.errors import InputError

_ALLOCATES = re.compile(r"aten::(new_)?(empty\w*|zeros|ones|full|scalar_tensor|resize_)(_like)?")
# Beside views. These only describe a tensor, or hand a number over.
_IDLE = re.compile(
    r"aten::(_unsafe_view|unsafe_\w+|\w+_as|broadcast_tensors|result_type|record_stream|dropout"
    r"|item|_local_scalar_dense|is_\w+|_has_\w+)"
)
_WITH_PYTORCH = {"aten", "prims", "torch", "einops", "runner", *sys.stdlib_module_names}
_SHORT_FORMS = {
    "Tensor": "torch.Tensor",
    "F": "torch.nn.functional",
    "nn": "torch.nn",
    "dist": "torch.distributed",
    "aten": "torch.ops.aten",
}
# Other spellings of an operation, and the kernels that it stands for: see _plain.
_ALIASES = {
    r"scaled_dot_product\w*attention\w*|(flash|efficient|cudnn)_attention(_forward)?": (
        "scaled_dot_product_attention"
    ),
    r"b?mm": "matmul",
    r"safe_softmax": "softmax",
    r"cudnn_batch_norm|batch_norm_(legit|impl|with|no)\w*": "batch_norm",
    r"fused_rms_norm": "rms_norm",
}


@dataclass
class Record:
    # Those that the code asked for itself, such as aten::linear.
    operations: set[str] = field(default_factory=set)
    # With those that they ran, such as aten::addmm.
    nested: set[str] = field(default_factory=set)
    # Python's functions and built-ins that ran: the dotted name, and whether it is installed code.
    functions: dict[str, bool] = field(default_factory=dict)
    has_graph: bool = False

    def add(self, other: "Record") -> None:
        self.operations |= other.operations
        self.nested |= other.nested
        self.functions |= other.functions

    @property
    def leaves_pytorch(self) -> bool:
        """Whether it ran an extension or another library, and so perhaps a kernel of its own."""
        names = [*self.nested, *(name for name, installed in self.functions.items() if installed)]
        roots = {re.split(r"[.:]", name)[0] for name in names}
        return bool(roots - _WITH_PYTORCH)


_active: list[Record] = []
_graphs: WeakKeyDictionary[Any, Record] = WeakKeyDictionary()


@contextmanager
def recording(
    record: Record, functions: bool, on_allocation: Callable[[int], None] | None = None
) -> Iterator[None]:
    """Of this thread. Following the `functions` slows Python down.

    `on_allocation` gets the bytes that PyTorch took from the host, or gave back, step by step.
    """
    torch, python = sys.modules.get("torch"), cProfile.Profile()
    with ExitStack() as stack:
        _active.append(record)
        stack.callback(_active.pop)
        if torch:
            stack.enter_context(_profiling(torch, record, on_allocation))
            graph_type = torch.cuda.CUDAGraph
            stack.callback(setattr, graph_type, "replay", graph_type.replay)
            graph_type.replay = _replaying(graph_type.replay, record)
        if functions:
            stack.callback(lambda: record.functions.update(_functions(python)))
            stack.enter_context(python)
        yield


@contextmanager
def unrecorded() -> Iterator[None]:
    """For the runner's own work within a call."""
    enable = sys.modules["torch"]._C._autograd._enable_record_function
    enable(False)
    try:
        yield
    finally:
        enable(True)


def has_compiled() -> bool:
    """Whether torch.compile has, whose fused kernels pass the dispatcher by."""
    dynamo = sys.modules.get("torch._dynamo.utils")
    return bool(dynamo and dynamo.counters["stats"]["unique_graphs"])


@cache
def follow_captures(torch: Any) -> None:
    """A CUDA graph's operations pass the dispatcher only while it is captured."""
    graph_type, capture = torch.cuda.CUDAGraph, ExitStack()
    begin, end = graph_type.capture_begin, graph_type.capture_end

    def capture_begin(graph: Any, *args: Any, **kwargs: Any) -> None:
        begin(graph, *args, **kwargs)
        _graphs[graph] = _active[0] if _active else Record()
        _graphs[graph].has_graph = True
        if not torch._C._autograd._profiler_enabled():
            capture.enter_context(recording(_graphs[graph], functions=True))

    def capture_end(graph: Any) -> None:
        capture.close()
        end(graph)

    graph_type.capture_begin, graph_type.capture_end = capture_begin, capture_end


def _replaying(replay: Any, record: Record) -> Any:
    def replay_and_note(graph: Any) -> None:
        record.has_graph = True
        record.add(_graphs.get(graph) or Record(functions={"an unseen graph": True}))
        with unrecorded():
            replay(graph)

    return replay_and_note


@contextmanager
def _profiling(
    torch: Any, record: Record, on_allocation: Callable[[int], None] | None
) -> Iterator[None]:
    kinds, flags = torch._C._profiler, (False, bool(on_allocation), False, False, False)
    options = kinds.ProfilerState.CPU, *flags, kinds._ExperimentalConfig()
    torch._C._autograd._enable_profiler_legacy(kinds.ProfilerConfig(*options))
    try:
        yield
    finally:
        threads = torch._C._autograd._disable_profiler_legacy()
    for events in threads:
        stack: list[str] = []
        for event in events:
            if event.kind() == "pop":
                del stack[-1:]
            elif on_allocation and event.kind() == "memory_alloc":
                on_allocation(event.cpu_memory_usage())
            elif event.kind() == "push":
                stack.append(name := event.name())
                if re.fullmatch(r"\w+::\w+", name):
                    record.nested.add(name)
                # So `reshape` counts only where it copies.
                within = [each for each in stack if each.startswith("aten::")]
                if name in within and _works(name) and not any(map(_ALLOCATES.fullmatch, within)):
                    record.operations.add(within[0])


@cache
def _works(operation: str) -> bool:
    torch = sys.modules["torch"]
    packet: Any = getattr(torch.ops.aten, operation.removeprefix("aten::"), None)
    forms = [getattr(packet, name) for name in packet.overloads()] if packet else []
    is_view = any(form.is_view or torch.Tag.inplace_view in form.tags for form in forms)
    return not (is_view or _IDLE.fullmatch(operation))


def _functions(python: cProfile.Profile) -> Iterator[tuple[str, bool]]:
    loaded = list(sys.modules.items())
    modules = {getattr(each, "__dict__", {}).get("__file__"): name for name, each in loaded}
    for code in (entry.code for entry in python.getstats()):
        if not isinstance(code, str):
            _, is_installed, file = code.co_filename.rpartition("-packages/")
            module = file.removesuffix(".py").replace("/", ".") if is_installed else ""
            yield f"{modules.get(code.co_filename, module)}.{code.co_qualname}", bool(is_installed)
        elif found := re.search(r"(\w+(\.\w+)+)(>|' objects>)$", code):
            yield found[1], True


class Forbidden:
    """The names in `forbidden`, each with the operation and the Python function that it means."""

    def __init__(self, names: Collection[str]) -> None:
        self._meanings = {name: _meaning(name) for name in names}
        paths = [function.split(".") for _, function in self._meanings.values() if function]
        # A library that is not loaded cannot run.
        self.has_functions = any(len(path) == 1 or path[0] in sys.modules for path in paths)

    def check(self, record: Record) -> None:
        for name, (operation, function) in self._meanings.items():
            ran = [each for each in sorted(record.nested) if operation in _plain(each)]
            ran += (each[0] for each in record.functions.items() if _is_within(function, *each))
            if ran:
                detail = f"it ran {ran[0]}, and the kernel forbids {name}"
                raise CaseFailure(Reason.FORBIDDEN, detail)


def _meaning(name: str) -> tuple[str, str]:
    root, dot, rest = name.partition(".")
    if dot and not root.startswith("torch") and get_close_matches(root, ["torch"], cutoff=0.8):
        raise InputError(f'forbidden: "{name}" is no operation. Did you mean "torch.{rest}"?')
    path = _SHORT_FORMS.get(root, root) + dot + rest
    if not (path.startswith("torch.") and (torch := sys.modules.get("torch"))):
        return "" if dot else name, name
    if found := re.fullmatch(r"torch\.ops\.(?!aten\.)(\w+)\.(\w+).*", path):
        return f"{found[1]}::{found[2]}", ""
    try:
        target = inspect.unwrap(pkgutil.resolve_name(path))
    except (AttributeError, ImportError):
        target = None
    operation = getattr(target, "__name__", "").partition(".")[0]
    if operation and not inspect.ismodule(target) and hasattr(torch.ops.aten, operation):
        return _plain(f"aten::{operation}")[0], ""
    if inspect.isfunction(target := getattr(target, "forward", target)):
        return "", f"{target.__module__}.{target.__qualname__}"
    parent, _, last = name.rpartition(".")
    close = get_close_matches(last, {*dir(torch.Tensor), *dir(torch.nn.functional)} - {last}, 1)
    advice = f' Did you mean "{parent}.{close[0]}"?' if close else ""
    raise InputError(f'forbidden: "{name}" is no operation of PyTorch.{advice}')


def _plain(operation: str) -> list[str]:
    """Its names: `softmax` for aten::_softmax, `silu` for aten::silu_ and aten::silu_backward."""
    name = re.sub(r"^aten::_?(native_|special_|linalg_)?|(_|_v\d|_backward\w*)$", "", operation)
    return [name, *(alias for text, alias in _ALIASES.items() if re.fullmatch(text, name))]


def _is_within(forbidden: str, function: str, is_installed: bool) -> bool:
    """fla.ops.chunk_kda covers fla.ops.kda.chunk.chunk_kda, which that package re-exports."""
    (root, *rest), (package, *parts) = forbidden.split("."), function.split(".")
    remaining = iter(parts)
    if root and root == package:
        return all(part in remaining for part in rest)
    # A solution may well give its own function the name of the one that it replaces.
    return is_installed and [forbidden] == parts[-1:]
