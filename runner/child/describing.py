"""Reads a problem's shapes and operation counts on PyTorch's `meta` device, which holds no data."""

import ast
import copy
import inspect
import math
import re
import runpy
import symtable
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten
from torch.utils.flop_counter import FlopCounterMode

from runner.child.describing_passes import checked_passes, describe_gradients
from runner.child.describing_task import describe_task, suits_a_trial  # noqa: F401  A request too.
from runner.pytorch import problem as problems
from runner.pytorch import problem_file
from runner.pytorch.fake_cuda import cuda_as
from zoo.cases.constants import stated_dtype
from zoo.cases.nesting import listed
from zoo.errors import InputError, some_of
from zoo.problem_kinds import TorchProblem

# A smoke case is shrunk to this, if it can be.
_SMOKE_ELEMENTS, _SMOKE_FLOPS = 2**19, 2e8
# Smaller constants are axes, strides and filter sizes.
_SMALLEST_HALVED = 8
# Solutions count on whole tiles, so a length keeps its remainder by this for as long as it can.
_TILE = 128
# Which lengths are halved first: the shortest that is, and whether only the batch-like ones.
_STAGES = ((2 * _TILE, True), (4 * _TILE, False), (_SMALLEST_HALVED, True), (2 * _TILE, False))
# Solutions specialise in the head and page sizes of `SHAPES`, which are worth this much excess.
_SHAPES_EXCESS = 8
# For code that looks at its data: the largest tensor that holds some, in each further attempt.
_REAL_BYTES = (2**20, 2**31)
# With rounding errors over this share of the output's size, no tolerance can follow that size.
_NOISY = 2e-5


@dataclass(frozen=True)
class Description:
    # Name to shape and dtype. An input that is a Python number has its value too.
    inputs: dict[str, dict[str, Any]]
    outputs: dict[str, dict[str, Any]]
    has_weights: bool
    # Of the tensors and the weights, each counted once.
    shapes: list[list[int]]
    nbytes: int
    flops: int
    needs_data: bool
    # Where it was asked for: see describe_gradients.
    backward: dict[str, Any]

    @property
    def excess(self) -> tuple[float, float]:
        """Its size and its operations, as multiples of a smoke case's."""
        return sum(map(math.prod, self.shapes)) / _SMOKE_ELEMENTS, self.flops / _SMOKE_FLOPS


class _RealIfSmall(TorchDispatchMode):  # type: ignore[misc]
    """Tables and lengths hold data, on the CPU. Large tensors, and all that they touch, do not."""

    def __init__(self, most_bytes: int) -> None:
        super().__init__()
        self._most_bytes = most_bytes

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        def run(device: str, given: Any) -> Any:
            return function(*given[0], **given[1] | ({"device": device} if has_device else {}))

        given, has_device = (args, kwargs or {}), "device" in (kwargs or {})
        is_real = not any(each.is_meta for each in tree_leaves(given) if torch.is_tensor(each))
        try:
            shaped = run("meta", tree_map_only(torch.Tensor, lambda t: t.to("meta"), given))
        except RuntimeError:
            if not is_real:
                raise
            shaped = ()
        nbytes = sum(each.nbytes for each in tree_leaves(shaped) if torch.is_tensor(each))
        is_small = function.is_view or nbytes <= self._most_bytes
        return run("cpu", given) if is_real and is_small else shaped


class _RandomnessWatch(TorchDispatchMode):  # type: ignore[misc]
    operation = ""

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = function.overloadpacket.__name__
        # Attention and RNNs bear the tag for their dropout, which is zero or is seen by itself.
        if torch.Tag.nondeterministic_seeded in function.tags and "attention" not in name:
            self.operation = self.operation or name
        return function(*args, **kwargs or {})


def describe_shapes(file: str) -> dict[str, Any]:
    """`SHAPES`, by the names of the file's constants, which their keys may spell in lower case."""
    path = Path(file)
    with torch.device("meta"), cuda_as("meta"):
        own = vars(problem_file.load_problem(path))
    stated = own
    if (beside := path.with_name("shapes.py")).is_file():
        try:
            stated = runpy.run_path(str(beside)) | own
        except Exception as error:
            raise InputError(f"{beside.name} gives no SHAPES: {error!r}") from None
        if not stated.keys() & {"SHAPES", "PASSES"}:
            raise InputError(f"{beside.name} gives no SHAPES")
    shapes = stated.get("SHAPES", [{}])
    passes = checked_passes(stated["PASSES"]) if "PASSES" in stated else []
    if not (shapes and isinstance(shapes, list | tuple) and all(type(s) is dict for s in shapes)):
        raise InputError('SHAPES must be a list of dicts, such as [{"M": 1}, {"M": 4096}]')
    tree = ast.parse(path.read_bytes())
    known, read, names = problem_file.assignments_of(tree), _globals_read(tree.body), {}
    for key, value in (item for shape in shapes for item in shape.items()):
        alike = [key] if key in known else [n for n in known if n.lower() == str(key).lower()]
        if len(alike) != 1:
            raise InputError(f'SHAPES has "{key}", but the file assigns only {some_of([*known])}')
        kinds = (bool, int, float, str, *[torch.dtype] * (type(own.get(alike[0])) is not int))
        if not all(type(each) in kinds for each in tree_leaves(value)):
            raise InputError(f"SHAPES gives {key} the value {value}, which is no number or text")
        if alike[0] not in read and value != own.get(alike[0]):
            why = f"nothing uses the file's {alike[0]}; a function's own variable may hide it"
            raise InputError(f'"{key}" in SHAPES would change nothing, as {why}')
        names[key] = alike[0]
    defaults = {n: own[n] for n in known if type(own.get(n)) in (int, float)}
    # After `M = N = 64`, a shape that sets M alone leaves N as it is.
    chained = {n: defaults[n] for n in defaults if getattr(known[n], "targets", [])[1:] and names}
    # A case states its dtype, which its weights follow, even where that is the file's own.
    chained |= {n: own[n] for n in names.values() if problem_file.dtype_of(own.get(n))}
    shapes = [chained | {names[key]: value for key, value in shape.items()} for shape in shapes]
    shapes = [{n: _as_json(value, own.get(n)) for n, value in shape.items()} for shape in shapes]
    shapes = [shape for number, shape in enumerate(shapes) if shape not in shapes[:number]]
    return {"shapes": shapes, "names": names, "defaults": defaults, "passes": passes}


def _as_json(value: Any, own: Any) -> Any:
    """A dtype is "torch.float16", or "float16" where the file's `own` value is such text."""
    if type(own) is torch.dtype:
        if (dtype := problem_file.dtype_of(value)) is None:
            raise InputError(f'SHAPES has "{value}" in place of {own}, but that is no dtype')
        return str(dtype)
    prefix = "torch." * (type(own) is str and not own.startswith("torch."))
    return tree_map_only(torch.dtype, lambda each: str(each).removeprefix(prefix), value)


def _globals_read(body: list[ast.stmt]) -> set[str]:
    """Less those that are read only to work out a constant that is never read itself."""
    tables, read = [symtable.symtable("\n".join(map(ast.unparse, body)), "", "exec")], set[str]()
    for table in tables:
        tables += table.get_children()
        read |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    unread = problem_file.assignments_of(ast.Module(body, [])).keys() - read
    idle = [s for s in body if isinstance(s, ast.Assign) and _only_works_out(s, unread)]
    return _globals_read([s for s in body if s not in idle]) if idle else read


def _only_works_out(statement: ast.Assign, names: set[str]) -> bool:
    runs_code = any(isinstance(node, ast.Call | ast.Lambda) for node in ast.walk(statement))
    return not runs_code and all(ast.unparse(target) in names for target in statement.targets)


def describe_model(file: str, shape: Mapping[str, Any]) -> dict[str, Any]:
    """For a KernelBench problem with these values for its constants: a case, and `[torch]`."""
    problems.set_up()
    path, problem = Path(file), TorchProblem(is_model=True)
    with _RandomnessWatch() as watch:
        case = _describe(path, problem, shape, watch)
    if watch.operation:
        problem = replace(problem, turns_dropout_off=True)
        with _RandomnessWatch() as watch:
            case = _describe(path, problem, shape, watch)
        if watch.operation:
            raise InputError(f"its output is random, since forward calls {watch.operation}")
    dtype = problem_file.dtype_of(stated_dtype(shape))
    tensors = [t for t in (*case.inputs.values(), *case.outputs.values()) if "value" not in t]
    if dtype and dtype not in [problem_file.dtype_of(each["dtype"]) for each in tensors]:
        raise InputError(f"SHAPES says {dtype}, but no input or output has it; see get_inputs")
    scalars = [n for n, each in case.inputs.items() if not each["shape"] and "value" not in each]
    return {
        "case": vars(case),
        "torch": vars(problem) | {"has_weights": case.has_weights, "scalar_tensors": scalars},
        "summary": _summary(path),
    }


def describe_smoke(file: str, shape: Mapping[str, Any], found: Mapping[str, Any]) -> dict[str, Any]:
    """A small case like the one that `describe_model` has found."""
    path, problem = Path(file), TorchProblem(**found["torch"])
    original = shape or problem_file.constants_of(path)
    constants, smoke = _shrink(
        partial(_describe, path, problem), original, Description(**found["case"]), bool(shape)
    )
    constants = {**shape, **{n: value for n, value in constants.items() if value != original[n]}}
    # Beside a shapes.py, solutions count on the sizes that it leaves alone.
    if shape and max(smoke.excess) > _SHAPES_EXCESS and not path.with_name("shapes.py").exists():
        rest = {n: v for n, v in _sizes_of(path).items() if n not in shape}
        less, smoke = _shrink(
            lambda c: _describe(path, problem, {**constants, **c}), rest, smoke, True
        )
        constants |= {name: value for name, value in less.items() if value != rest[name]}
    for seed in range(1, 4) if smoke.needs_data else ():
        again = _describe(path, problem, constants, seed=seed)
        if (again.inputs, again.outputs) != (smoke.inputs, smoke.outputs):
            raise InputError("its shapes depend on its random data, but a case has fixed shapes")
    is_noisy = suits_a_trial(smoke.nbytes, smoke.flops) and _is_noisy(path, problem, constants)
    return {"case": vars(smoke), "constants": constants, "is_noisy": is_noisy}


def _sizes_of(path: Path) -> dict[str, int]:
    """The file's whole numbers, but for those that it works out from its other constants."""
    known = problem_file.assignments_of(ast.parse(path.read_bytes()))
    with torch.device("meta"), cuda_as("meta"):
        own = vars(problem_file.load_problem(path))
    sizes = {name: own[name] for name in known if type(own.get(name)) is int}
    reads = {n: re.findall(r"\w+", ast.unparse(vars(known[n])["value"])) for n in sizes}
    return {name: size for name, size in sizes.items() if known.keys().isdisjoint(reads[name])}


def describe_backward(file: str, shape: Mapping[str, Any], table: Any) -> dict[str, Any]:
    case = _describe(Path(file), TorchProblem(**table), shape, is_backward=True)
    return case.backward | {"nbytes": case.nbytes + case.backward["nbytes"]}


def describe_function(file: str, inputs: list[Mapping[str, Any]]) -> dict[str, Any]:
    """For each case of a definition: its operations, and the inputs that it updates."""
    problems.set_up()
    return {"cases": [_describe_call(Path(file), each) for each in inputs]}


def _describe_call(path: Path, inputs: Mapping[str, Any]) -> dict[str, Any]:
    module = problem_file.load_problem(path)
    function = problems.reference_of(module, TorchProblem(), "meta")
    parameters = list(inspect.signature(function).parameters)
    if set(parameters) == set(inputs) and parameters != list(inputs):
        orders = f"({', '.join(parameters)}), but its inputs are ({', '.join(inputs)})"
        raise InputError(f"its run takes {orders}, and solutions get them by position")
    arguments = {
        name: each["value"]
        if "value" in each
        else torch.empty(each["shape"], dtype=getattr(torch, each["dtype"]), device="meta")
        for name, each in inputs.items()
    }
    try:
        with FlopCounterMode(display=False) as counter, torch.device("meta"):
            problems.with_autograd_if_needed(lambda: function(*arguments.values()))
    except Exception:  # Code that looks at its data cannot run there.
        return {"flops": 0, "in_place": [], "is_dense": False}
    # An integer tensor is likely to hold indices or lengths.
    is_dense = all(_is_float(each) for each in arguments.values() if torch.is_tensor(each))
    return {
        "flops": counter.get_total_flops(),
        "in_place": _updated(arguments),
        "is_dense": is_dense,
    }


def _updated(arguments: Mapping[str, Any]) -> list[str]:
    return [
        n for n, each in arguments.items() if torch.is_tensor(each) and each.ndim and each._version
    ]


def _describe(
    path: Path,
    problem: TorchProblem,
    constants: Mapping[str, Any],
    watch: Any = None,
    seed: int = 0,
    is_backward: bool = False,
) -> Description:
    for real_bytes in (0, *_REAL_BYTES):
        try:
            return _describe_once(path, problem, constants, watch, seed, real_bytes, is_backward)
        except (RuntimeError, TypeError) as error:
            if not re.search(r"(?i)meta|data.dependent", str(error)):
                raise
            why = str(error).partition("\n")[0]
    raise InputError(f"it needs the data of a tensor of over {real_bytes / 2**30:g} GiB: {why}")


def _describe_once(
    path: Path,
    problem: TorchProblem,
    constants: Mapping[str, Any],
    watch: Any,
    seed: int,
    real_bytes: int,
    is_backward: bool,
) -> Description:
    device = "cpu" if real_bytes else "meta"
    with _RealIfSmall(real_bytes) if real_bytes else nullcontext(), torch.device(device):
        module = problem_file.load_problem(path, constants)
        model = problems.reference_of(module, problem, "meta", in_eval=True)
        if not hasattr(module, "get_inputs"):
            raise InputError("defines no get_inputs")
        problem_file.seed(seed)
        with cuda_as(device):
            given = [
                each.clone() if torch.is_tensor(each) else each for each in module.get_inputs()
            ]
        arguments = dict(zip(_parameter_names(model), given, strict=False))
        if watch:
            watch.operation = ""
        with FlopCounterMode(display=False) as counter:
            result, _ = problems.with_autograd_if_needed(lambda: model(*given))
        returned = listed(result)
        names = ["output"] if len(returned) == 1 else [f"output_{n}" for n in range(len(returned))]
        if isinstance(result, dict) and len(result) == len(returned):
            names = [k if str(k).isidentifier() else n for k, n in zip(result, names, strict=True)]
        outputs = {n + "_" * (n in arguments): t for n, t in zip(names, returned, strict=True)}
        outputs |= {name: arguments[name] for name in _updated(arguments)}
        backward = describe_gradients(model, arguments, outputs) if is_backward else {}
    tensors = [each for each in [*given, *returned] if torch.is_tensor(each)]
    weights = [*model.parameters(), *model.buffers()]
    return Description(
        inputs={name: _described(name, each) for name, each in arguments.items()},
        outputs={name: _described(name, each) for name, each in outputs.items()},
        has_weights=any(each.numel() for each in weights),
        shapes=[list(each.shape) for each in tensors + weights],
        nbytes=sum(each.nbytes for each in tensors + weights),
        flops=counter.get_total_flops(),
        needs_data=real_bytes > 0,
        backward=backward,
    )


def _parameter_names(model: Any) -> Iterator[str]:
    parameters = inspect.signature(model.forward).parameters.values()
    yield from (each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
    yield from (f"input_{number}" for number in range(1000))


def _described(name: str, value: Any) -> dict[str, Any]:
    if torch.is_tensor(value):
        return {"dtype": str(value.dtype).removeprefix("torch."), "shape": list(value.shape)}
    dtypes = {bool: "bool", int: "int64", float: "float64"}
    if type(value) not in dtypes:
        raise InputError(f"{name} is a {type(value).__name__}, and not a tensor or a number")
    return {"dtype": dtypes[type(value)], "shape": [], "value": value}


def _shrink(
    describe: Callable[[Mapping[str, Any]], Description],
    constants: Mapping[str, Any],
    best: Description,
    is_of_shapes: bool,
) -> tuple[Mapping[str, Any], Description]:
    """Halve one of the constants, again and again, as long as the problem still runs.

    A length is batch-like if no axis but a tensor's first follows it. Such a one is halved only
    where that helps: beside large weights, a batch may as well stay a whole tile.
    """
    values, nesting = tree_flatten(dict(constants))
    names = [name for name, value in constants.items() for _ in tree_leaves(value)]
    not_batch_like: set[int] = set()
    while max(best.excess) > 1:
        breaks_tiles = not is_of_shapes or max(best.excess) > _SHAPES_EXCESS
        for changes, as_batch in _halvings(names, values, not_batch_like, breaks_tiles):
            trial = [changes.get(index, value) for index, value in enumerate(values)]
            with suppress(Exception):
                smaller = describe(tree_unflatten(trial, nesting))
                if as_batch and [s[1:] for s in smaller.shapes] != [s[1:] for s in best.shapes]:
                    not_batch_like |= changes.keys()
                elif _is_better(smaller, best, as_batch):
                    values, best = trial, smaller
                    break
        else:
            break
    return tree_unflatten(values, nesting), best


def _is_better(smaller: Description, best: Description, as_batch: bool) -> bool:
    if sum(0 in shape for shape in smaller.shapes) > sum(0 in shape for shape in best.shapes):
        return False
    if as_batch and smaller.shapes == best.shapes:
        return False
    pairs = zip(smaller.excess, best.excess, strict=True)
    return any(old > 1 and new < old * (0.9 if as_batch else 0.99) for new, old in pairs)


def _halvings(
    names: Sequence[str], values: Sequence[Any], not_batch_like: set[int], breaks_tiles: bool
) -> Iterator[tuple[dict[int, int], bool]]:
    """New values by their index, the best first, and whether they must be batch-like.

    Equal sizes often must stay equal, so they are first halved together. A number of groups counts
    fourfold: with one channel in each, group norm would give only zeros.
    """
    sizes = {
        index: value * (4 if re.search("(?i)group(?!_?size)", names[index]) else 1)
        for index, value in enumerate(values)
        if type(value) is int and value >= _SMALLEST_HALVED
    }
    for shortest, as_batch in _STAGES + ((0, False),) * breaks_tiles:
        for size in sorted({size for size in sizes.values() if size >= shortest}, reverse=True):
            holders = [index for index in sizes if sizes[index] == size]
            alone = [[index] for index in holders if not (as_batch and index in not_batch_like)]
            for chosen in alone if as_batch or not holders[1:] else [holders, *alone]:
                yield {i: _halved(values[i], keeps_tiles=shortest > 0) for i in chosen}, as_batch


def _halved(size: int, keeps_tiles: bool) -> int:
    tiles, rest = divmod(size, _TILE)
    return tiles // 2 * _TILE + rest if keeps_tiles and tiles > 1 else size // 2


def _is_noisy(path: Path, problem: TorchProblem, constants: Mapping[str, Any]) -> bool:
    """Whether its output is mostly rounding error, as a sum that cancels is. It must repeat too."""
    module = problem_file.load_problem(path, constants)
    model = problems.reference_of(module, problem, "cpu", in_eval=True)
    with cuda_as("cpu"):
        inputs = module.get_inputs()

    def call(function: Any, widens: bool = False) -> list[Any]:
        copies = [
            each.double() if widens and _is_float(each) else copy.deepcopy(each) for each in inputs
        ]
        result, _ = problems.with_autograd_if_needed(lambda: function(*copies))
        return [torch.as_tensor(each) for each in listed(result)]

    first = call(model)
    if not all(a.allclose(b, equal_nan=True) for a, b in zip(first, call(model), strict=True)):
        raise InputError("its output changes from call to call, as the model keeps a state")
    try:
        exact = call(model.double(), widens=True)
    except RuntimeError:
        return False
    return any(
        (rounded - wide).abs().sub(_NOISY * wide.abs()).nan_to_num().max()
        > _NOISY * min(1, math.sqrt(wide.nan_to_num().square().mean()))
        for rounded, wide in zip(first, exact, strict=True)
        if rounded.dtype == torch.float32
    )


def _is_float(value: Any) -> bool:
    return bool(torch.is_tensor(value) and value.is_floating_point())


def _summary(path: Path) -> str:
    """The first paragraph of what the file says of its model."""
    classes = [node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.ClassDef)]
    text = next((ast.get_docstring(node) for node in classes if node.name == "Model"), None)
    return " ".join((text or "").partition("\n\n")[0].split())
