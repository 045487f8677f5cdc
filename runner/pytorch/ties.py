"""Noticing where a reference orders equal values, which PyTorch leaves open."""

from typing import Any, NamedTuple

from torch.overrides import TorchFunctionMode


class Ordering(NamedTuple):
    operation: str
    keys: Any
    axis: int
    indices: Any


class TieWatch(TorchFunctionMode):  # type: ignore[misc]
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
