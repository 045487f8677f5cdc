"""From the recorded calls that share their code to the contents of a kernel's folder."""

import ast
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from kernel_zoo._recording import Recording, Untraceable, copied, function_of, names_in, unique

Json = dict[str, Any]

_TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 2e-2}
_DTYPES = {*_TOLERANCES, torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
_MASKED, _HUGE = -1e4, 1e30
# Other inputs take a model further than the traced ones: up to its extremes, and down in scale.
_ABOVE, _BELOW = 2, 16

# It goes into problem.py, for the data that a case file has no kind for.
_DRAW = '''
def draw(params, device):
    """An input with the strides, the extremes or the mask that the model gave it."""
    shape, strides, dtype = params["shape"], params["strides"], getattr(torch, params["dtype"])
    size = 1 + sum((n - 1) * step for n, step in zip(shape, strides))
    if params["kind"] == "normal":
        values = torch.empty(size).normal_(params["mean"], params["std"])
    elif params["kind"] == "uniform":
        values = torch.empty(size).uniform_(params["low"], params["high"])
    else:
        values = torch.randint(params["low"], params["high"] + 1, [size])
    if "ends" in params:
        places = torch.randperm(size)[: max(size // 256, min(size // 2 + 1, 32))]
        values[places] = torch.linspace(*params["ends"], len(places))
    values = values.to(device, dtype)
    if "masked" in params:
        values[1:][torch.rand(size - 1) < 0.25] = float(params["masked"])
    return {params["name"]: values.as_strided(shape, strides)}
'''


class Layout(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    # None if it is row-major.
    strides: tuple[int, ...] | None


class Spread(NamedTuple):
    mean: float
    std: float
    low: float
    high: float
    # What an additive mask holds where it hides something. 0 if it is no mask.
    masked: float


@dataclass(eq=False)
class Seen:
    """A module's calls with one form of arguments. It keeps no tensor."""

    path: str
    recording: Recording
    layouts: dict[str, Layout] = field(init=False)
    outputs: dict[str, Layout] = field(init=False)
    # Of each call, or the one of a weight.
    spreads: dict[str, list[Spread]] = field(init=False)
    calls: int = 0
    # None while all its calls lie inside other traced ones.
    share: float | None = None

    def __post_init__(self) -> None:
        tensors, outputs = self.recording.tensors, self.recording.outputs
        self.layouts = {name: layout_of(tensor) for name, tensor in tensors.items()}
        self.outputs = {name: layout_of(tensor) for name, tensor in outputs.items()}
        self.spreads = {name: [_spread(tensor)] for name, tensor in tensors.items()}
        tensors.clear()
        outputs.clear()

    def add(self, inputs: Sequence[Any]) -> None:
        for spreads, tensor in zip(self.spreads.values(), inputs, strict=False):
            spreads.append(_spread(tensor))

    @property
    def is_strided(self) -> bool:
        return any(each.strides for each in self.layouts.values())

    @property
    def weights(self) -> list[str]:
        return list(self.layouts)[len(self.layouts) - len(self.recording.module["weights"]) :]


def layout_of(tensor: Any) -> Layout:
    if tensor.dtype not in _DTYPES or not tensor.numel() or tensor.dim() > 8:
        raise Untraceable(f"no case can be a {tensor.dtype} tensor of {list(tensor.shape)}")
    strides = None if tensor.is_contiguous() else tensor.stride()
    return Layout(str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), strides)


def _spread(tensor: Any) -> Spread:
    low, masked = tensor.min().item(), 0.0
    values = tensor.detach().flatten()
    if tensor.is_floating_point() and low <= _MASKED and values[values > _MASKED].abs().sum() == 0:
        values, masked = values.new_zeros(1), low
    values = values.nan_to_num(0, 0, 0)
    std, mean = torch.std_mean(values[:: len(values) // 2**20 * 2 + 1].double(), correction=0)
    return Spread(mean.item(), std.item(), values.min().item(), values.max().item(), masked)


def _data(dtype: str, spreads: Sequence[Spread]) -> Json:
    """Like what was seen, but never constant, or a solution could ignore it."""
    low, high = min(each.low for each in spreads), max(each.high for each in spreads)
    if "float" not in dtype:
        low, high = (0, 1) if dtype == "bool" else (low, high) if low < high else sorted((0, low))
        return {"kind": "integers", "low": low, "high": high}
    mean = sum(each.mean for each in spreads) / len(spreads)
    variance = sum(each.std**2 + (each.mean - mean) ** 2 for each in spreads) / len(spreads)
    std = max(math.sqrt(variance), abs(mean) / 10) or 0.1
    masked = min(each.masked for each in spreads)
    if low >= 0 and mean > 0 and not masked:
        reach = min(std * math.sqrt(3), mean * 0.9 if low else mean)
        return {"kind": "uniform", "low": _short(mean - reach), "high": _short(mean + reach)}
    data = {"kind": "normal", "mean": _short(mean), "std": _short(std)}
    return data | ({"masked": str(masked)} if masked else {})


def _edges(layout: Layout, spreads: Sequence[Spread], is_weight: bool) -> dict[str, list[Json]]:
    """Data for the ends of a tensor's range, which pooling hides. The boldest comes first."""
    if "float" not in layout.dtype or not layout.shape or any(each.masked for each in spreads):
        return {}
    low, high = min(each.low for each in spreads), max(each.high for each in spreads)
    if is_weight:
        data = _data(layout.dtype, spreads) | {"ends": [low, high]}
        return {"large": [data]} if len(layout.shape) == 1 else {}
    by_size = sorted(spreads, key=lambda each: math.hypot(each.mean, each.std))
    least = next((each for each in by_size if each.mean or each.std), by_size[0])
    less = Spread(*(each / _BELOW for each in least))
    std = _short(math.hypot(less.mean, less.std)) or 0.1 / _BELOW
    # Mostly negative, so that whole windows are.
    signed = {"kind": "normal", "mean": -std / 2, "std": std}
    far = _short(min(_ABOVE * max(-low, high), torch.finfo(getattr(torch, layout.dtype)).max / 2.1))
    ends = [-far, far], [low, far], [low, high]
    return {
        "small": [signed, *(_data(layout.dtype, [each]) for each in (less, least))],
        "large": [_data(layout.dtype, by_size[-1:]) | {"ends": each} for each in ends],
    }


def _short(number: float, digits: int = 2) -> float:
    return float(f"{number:.{digits}g}")


def _params(name: str, layout: Layout, data: Json) -> Json:
    strides = layout.strides or torch.empty(layout.shape, device="meta").stride()
    return {"name": name, **layout._asdict(), "strides": strides, **data}


def _sample(seen: Seen, data: Mapping[str, Json], device: Any) -> dict[str, Any]:
    scope, sample = {"torch": torch}, dict[str, Any]()
    exec(_DRAW, scope)
    for name, own in data.items():
        sample |= scope["draw"](_params(name, seen.layouts[name], own), device)
    return sample


def _run(seen: Seen, sample: Mapping[str, Any], numbers: Sequence[float] = ()) -> list[Any]:
    run = function_of(seen.recording.lines, sample, numbers or seen.recording.numbers)
    # A copy with the same strides, which autograd can see through.
    given = [
        torch.empty_strided(t.shape, t.stride(), dtype=t.dtype, device=t.device).copy_(t)
        if name in seen.outputs
        else t
        for name, t in sample.items()
    ]
    return list(tree_leaves(run(*given)))


def _overflows(seen: Seen, sample: Mapping[str, Any]) -> int:
    """The outputs' elements that are not finite, or might not be in another draw."""
    return sum(int((~(each * 4).isfinite()).sum()) for each in _run(seen, sample))


class Problem:
    def __init__(self, seen: Sequence[Seen], device: Any, backward: bool) -> None:
        """It raises if the code does not run on drawn data as it did in the model."""
        self._seen, self._first, self._device = seen, seen[0], device
        self._attrs: dict[str, list[float]] = {}
        self.remark = ""
        data = {n: _data(t.dtype, seen[0].spreads[n]) for n, t in seen[0].layouts.items()}
        sample = _sample(seen[0], data, device)
        self._numbers = [self._number(i, sample) for i in range(len(seen[0].recording.numbers))]
        self._is_by_rows = self._works_by_rows(sample)
        groups: dict[object, list[Seen]] = {}
        for each in seen:
            groups.setdefault((*each.layouts.values(), *self._attrs_of(each).values()), []).append(
                each
            )
        self._groups = [(group, dict(self._ranges(group, backward))) for group in groups.values()]

    def _attrs_of(self, seen: Seen) -> Json:
        return {name: values[self._seen.index(seen)] for name, values in self._attrs.items()}

    def _number(self, index: int, sample: Mapping[str, Any]) -> str:
        """Its text: the size of a weight, an attr where the modules differ, or else the number."""
        values = [each.recording.numbers[index] for each in self._seen]
        settings = [each.recording.settings for each in self._seen]
        names = [
            name
            for name, _ in settings[0]
            if all((name, value) in own for value, own in zip(values, settings, strict=True))
        ]
        place = f"numbers[{index}]"
        line = next((each for each in self._first.recording.lines if place in each), "")
        for weight in sorted(self._first.weights, key=lambda n: (n not in line, sample[n].dim())):
            for axis in range(-sample[weight].dim(), 0) if names and min(values) > 1 else ():
                sizes = [each.layouts[weight].shape[axis:][:1] for each in self._seen]
                if sizes == [(value,) for value in values] and self._must_be(index, sample):
                    return f"{weight}.shape[{axis}]"
        if len(set(values)) == 1:
            return repr(values[0])
        name = next((name for name, known in self._attrs.items() if known == values), None)
        taken = {*names_in(self._first.recording.lines), *sample, *self._attrs, "constants"}
        name = name or unique([*names, "value"][0], taken)
        self._attrs[name] = values
        return name

    def _must_be(self, index: int, sample: Mapping[str, Any]) -> bool:
        """Whether the weights leave it no choice. If they leave one, it is their size by chance."""
        numbers = list(self._first.recording.numbers)
        numbers[index] *= 2
        try:
            _run(self._first, sample, numbers)
        except Exception:
            return True
        return False

    def _works_by_rows(self, sample: Mapping[str, Any]) -> bool:
        """Whether its one input may as well be a matrix of rows."""
        ranks = [
            len(t.shape)
            for each in self._seen
            for t in (each.layouts.get("x"), *each.outputs.values())
            if t
        ]
        has_others = sample.keys() - self._first.weights != {"x"}
        if has_others or 0 in ranks or self._first.is_strided:
            return False
        try:
            flat = _run(
                self._first, {**sample, "x": sample["x"].reshape(-1, sample["x"].shape[-1])}
            )
            whole = [each.reshape(-1, each.shape[-1]) for each in _run(self._first, sample)]
            torch.testing.assert_close(flat, whole, rtol=0.02, atol=0.02 * _scale(whole))
        except Exception:
            return False
        return True

    def _ranges(self, group: Sequence[Seen], backward: bool) -> Iterator[tuple[str, list[Json]]]:
        """Each is a case of its own, as one tolerance cannot suit numbers of all sizes."""
        seen = group[0]
        spreads = {name: [s for each in group for s in each.spreads[name]] for name in seen.layouts}
        usual = {name: _data(t.dtype, spreads[name]) for name, t in seen.layouts.items()}
        sample = _sample(seen, usual, self._device)
        yield "", self._passes(group, usual, sample, backward)
        overflows = _overflows(seen, sample)
        for edge in ("small", "large"):
            data, drawn = dict(usual), sample
            for name, layout in seen.layouts.items():
                for own in _edges(layout, spreads[name], name in seen.weights).get(edge, ()):
                    tried = drawn | _sample(seen, {name: own}, self._device)
                    with suppress(RuntimeError):
                        if _overflows(seen, tried) <= overflows:
                            data[name], drawn = own, tried
                            break
            if data != usual:
                yield edge, self._passes(group, data, drawn, backward)

    def _passes(
        self, group: Sequence[Seen], kinds: Mapping[str, Json], sample: Json, backward: bool
    ) -> list[Json]:
        seen, inputs = group[0], {}
        for seed, (name, layout) in enumerate(seen.layouts.items(), start=1):
            data = kinds[name]
            if layout.strides or data.keys() & {"masked", "ends"}:
                params = _params(name, layout, data)
                data = {"kind": "generated", "generator": "draw", "params": params}
            inputs[name] = _declared(layout) | {"data": data | {"seed": seed}}
        with FlopCounterMode(display=False) as counter:
            outputs = _run(seen, sample)
        if [each.shape for each in outputs] != [each.shape for each in seen.outputs.values()]:
            raise Untraceable("the shape of its output depends on the values of its input")
        if any(each.isnan().float().mean() > 0.1 for each in outputs):
            raise Untraceable("it gives NaN on random data like the model's")
        case: Json = {"attrs": self._attrs_of(seen)}
        case |= {"inputs": inputs, "outputs": {n: _declared(t) for n, t in seen.outputs.items()}}
        has_ends = any("ends" in each for each in kinds.values())
        case["tolerances"] = _tolerances(outputs, {*seen.recording.dtypes}, has_ends)
        paths = list(dict.fromkeys(each.path for each in group))
        notes = f"Seen in {', '.join(paths[:3])}" + f" and {len(paths) - 3} more" * (len(paths) > 3)
        case["provenance"] = {"notes": notes}
        cases = [dict(case), *(self._backward(case, seen, sample) if backward else ())]
        counts = {"gflops": counter.get_total_flops()}
        # Code that looks up a few rows of a table reads far less than its tensors hold.
        if all(each.is_floating_point() for each in sample.values()):
            counts["bandwidth"] = sum(each.nbytes for each in (*sample.values(), *outputs))
        cases[0]["bench"] = {"metrics": [{"type": k, "value": n} for k, n in counts.items() if n]}
        return cases

    def _backward(self, case: Json, seen: Seen, sample: Mapping[str, Any]) -> Iterator[Json]:
        if not seen.recording.is_differentiable:
            self.remark = "no backward case, as it works in place or hides from autograd"
            return
        wanted = {
            name: copied(tensor).requires_grad_()
            for name, tensor in sample.items()
            if tensor.is_floating_point() and name not in seen.recording.buffers
        }
        with torch.enable_grad():
            outputs = dict(zip(seen.outputs, _run(seen, {**sample, **wanted}), strict=True))
            floats = {name: each for name, each in outputs.items() if each.is_floating_point()}
            if not (sums := [each.sum() for each in floats.values() if each.requires_grad]):
                self.remark = "no backward case, as it has no gradient"
                return
            found = torch.autograd.grad(sums, list(wanted.values()), allow_unused=True)
        inputs = dict(case["inputs"])
        for name in floats:
            above = seen.outputs[name]._replace(shape=seen.outputs[name].shape or (1,))
            data = {"data": {"kind": "normal", "seed": len(inputs) + 1}}
            inputs[f"d_{name}" if len(floats) > 1 else "dy"] = _declared(above) | data
        names = [name for name, gradient in zip(wanted, found, strict=True) if gradient is not None]
        grads = {f"grad_{name}": _declared(seen.layouts[name]) for name in names}
        yield case | {
            "attrs": case["attrs"] | {"pass": "backward"},
            "inputs": inputs,
            "outputs": grads,
        }

    def _cases(self) -> list[Json]:
        def size(passes: Sequence[Json]) -> int:
            tensors = passes[0]["inputs"] | passes[0]["outputs"]
            return sum(math.prod(each["shape"]) for each in tensors.values())

        cases: dict[str, Json] = {}
        smallest = min((ranges[""] for _, ranges in self._groups), key=size)
        for group, ranges in self._groups:
            passes = ranges[""]
            shapes = ("x".join(map(str, each["shape"])) for each in passes[0]["inputs"].values())
            attrs = (f"{name}{value}" for name, value in passes[0]["attrs"].items())
            label = "-".join([*list(dict.fromkeys(filter(None, shapes)))[:2], *attrs]) or "scalar"
            label = label.replace("+", "")
            label += f"--{len(cases) + 1}" * (label in cases)
            for edge, own in ranges.items():
                calls = 0 if edge else sum(each.calls for each in group)
                for case, way in zip(own, ("forward", "backward"), strict=False):
                    presets = ["smoke"] * (passes is smallest) + [way] * (len(own) > 1)
                    name = label + f"-{edge}" * bool(edge) + "-backward" * (way == "backward")
                    head = {"name": name, "preset": presets, "calls": calls}
                    cases[name] = {key: value for key, value in (head | case).items() if value}
            if shares := [each.share for each in group if each.share is not None]:
                cases[label]["share"] = math.floor(sum(shares) * 1e6) / 1e6
        return list(cases.values())

    def _sizes(self) -> Iterator[str]:
        """Those that a C function needs. A tensor whose shape follows from others has none."""
        tensors, weights = [each.layouts | each.outputs for each in self._seen], self._first.weights
        has_matrix = any(len(tensors[0][name].shape) > 1 for name in weights)
        shapes_known: list[object] = []
        sizes_known: list[object] = []
        if self._is_by_rows:
            yield "rows = numel(shapes.x) // dim(shapes.x, -1)"
        for name in sorted(tensors[0], key=lambda name: name in weights):
            shapes = [each[name].shape for each in tensors]
            rank, ranks = min(map(len, shapes)), {*map(len, shapes)}
            axes = {f"{name}_dim{axis}": axis for axis in range(rank)}
            if self._is_by_rows and name not in weights:
                axes = {f"{name}_cols".removeprefix("x_"): -1}
            elif len(ranks) > 1:
                yield f"{name}_numel = numel(shapes.{name})"
                axes = {f"{name}_last{back}": -back for back in range(rank, 0, -1)}
            sizes = [[shape[axis] for shape in shapes] for axis in axes.values()]
            if name in weights:
                is_needed = rank > 2 or any(each not in sizes_known for each in sizes)
            else:
                is_needed = shapes not in shapes_known or (
                    has_matrix and name in self._first.outputs
                )
            shapes_known.append(shapes)
            sizes_known += sizes
            for size, axis in axes.items() if is_needed else ():
                yield f"{size} = dim(shapes.{name}, {axis})"
            if any(each.layouts[name].strides for each in self._seen if name in each.layouts):
                yield from (f"{name}_stride{n} = stride(shapes.{name}, {n})" for n in range(rank))

    def folder(self) -> Json:
        """What `_writing` makes a folder of."""
        names, attrs = list(self._first.layouts), list(self._attrs)
        body = "\n    ".join(self._first.recording.lines)
        body = re.sub(r"numbers\[(\d+)]", lambda found: f"({self._numbers[int(found[1])]})", body)
        run = f"def run({', '.join(names + ['*'] * bool(attrs) + attrs)}):\n    {body}"
        code = "import torch\n" + "import torch.nn.functional as F\n" * ("F" in names_in([run]))
        code += f"\n\n{ast.unparse(ast.parse(run))}\n"
        code += f"\n{_DRAW}" * ('"generator": "draw"' in json.dumps(cases := self._cases()))
        modules = [each.recording.module | {"attrs": self._attrs_of(each)} for each in self._seen]
        scalars = {n for each in self._seen for n, t in each.layouts.items() if not t.shape}
        return {
            "code": code,
            "cases": cases,
            "signature": [
                *(self._first.layouts | self._first.outputs),
                *self._sizes(),
                *(f"{name} = attrs.{name}" for name in attrs),
            ],
            "scalar_tensors": sorted(scalars),
            "modules": list({json.dumps(each): each for each in modules}.values()),
        }


def _declared(layout: Layout) -> Json:
    return {"dtype": layout.dtype, "shape": layout.shape}


def _scale(tensors: Sequence[Any], has_ends: bool = False) -> float:
    """The size of a typical element, or of the largest. A few masked ones change neither."""
    sizes = (each.double().abs().nan_to_num(0, 0) for each in tensors)
    own = ((each * (each < _HUGE)).max() if has_ends else each.median() * 1.5 for each in sizes)
    return float(max(own)) or 1.0


def _tolerances(outputs: Sequence[Any], dtypes: set[Any], has_ends: bool) -> Json:
    """By the least precise type on the way. Rounding grows where the runner's scale stops, at 1."""
    tolerances = {}
    for dtype in _TOLERANCES:
        if own := [each for each in outputs if each.dtype == dtype]:
            bound = max(_TOLERANCES.get(each, 0) for each in {dtype, *dtypes})
            beyond = _short(bound * (math.ceil(_scale(own, has_ends)) - 1), 1)
            terms = {"relative": bound, "scaled": bound, "absolute": beyond}
            tolerances[str(dtype).removeprefix("torch.")] = {k: v for k, v in terms.items() if v}
    return tolerances
