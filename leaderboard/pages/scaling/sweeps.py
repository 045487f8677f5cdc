"""Finding the groups of cases that differ in one dimension or axis alone."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

from leaderboard.pages.common.shapes import Shape, as_number
from zoo.results import Scalar

# The search takes cases times dimensions squared.
_MAX_DIMENSIONS = 24
_ALL = "all"
_WORD_AND_NUMBER = re.compile(r"([A-Za-z]*)[._-]?([0-9]+)")


@dataclass(frozen=True)
class Sweep:
    # Names the sweep in an address: its dimension and its first case.
    key: str
    dimension: str
    # By case id, smallest first.
    sizes: Mapping[int, float]

    @property
    def is_scatter(self) -> bool:
        """Whether the cases differ in more than size, so that no line may join them."""
        return self.key == _ALL


def find_sweeps(shapes: Mapping[int, Shape]) -> list[Sweep]:
    """Those with the most cases first, and among them the widest. All cases by their input size
    come after the curves, but before mere pairs.
    """
    values = {pk: shape.values or _named_sizes(shape.name) for pk, shape in shapes.items()}
    kinds = {pk: _kind(shape) for pk, shape in shapes.items()}
    sweeps = []
    for names in _dimensions(values):
        groups: dict[Hashable, dict[float, int]] = defaultdict(dict)
        for pk, own in values.items():
            if names[0] in own and (size := as_number(own[names[0]])) is not None:
                rest = frozenset(item for item in own.items() if item[0] not in names)
                groups[kinds[pk], rest].setdefault(size, pk)
        for group in (group for group in groups.values() if len(group) > 1):
            sizes = {pk: size for size, pk in sorted(group.items())}
            key = f"{names[0]}:{shapes[next(iter(sizes))].name}"
            sweeps.append(Sweep(key, " = ".join(names), sizes))
    sweeps.sort(key=lambda sweep: (-len(sweep.sizes), -_span(sweep)))
    position = sum(len(sweep.sizes) > 2 for sweep in sweeps)
    return [*sweeps[:position], *_by_input_size(shapes), *sweeps[position:]]


def _by_input_size(shapes: Mapping[int, Shape]) -> Iterator[Sweep]:
    totals = [
        (sum(math.prod(tensor["shape"]) for tensor in shape.tensors.values()), pk)
        for pk, shape in shapes.items()
    ]
    sizes = {pk: total for total, pk in sorted(totals) if total}
    if len(set(sizes.values())) > 1:
        yield Sweep(_ALL, "input elements", sizes)


def _dimensions(values: Mapping[int, Mapping[str, Scalar]]) -> Iterator[list[str]]:
    """Names that are equal in every case are one dimension, as are boxes[1] and scores[2]."""
    columns: dict[str, list[tuple[int, Scalar]]] = defaultdict(list)
    for pk, own in values.items():
        for name, value in own.items():
            columns[name].append((pk, value))
    alike: dict[Hashable, list[str]] = defaultdict(list)
    for name, column in columns.items():
        if len({value for _, value in column}) > 1:
            alike[tuple(column)].append(name)
    yield from list(alike.values())[:_MAX_DIMENSIONS]


def _kind(shape: Shape) -> str:
    """What must be the same throughout a sweep, besides the other values."""
    if shape.tensors:
        return json.dumps(
            [
                (name, t["dtype"], {k: v for k, v in t["data"].items() if k != "seed"})
                for name, t in shape.tensors.items()
            ],
            sort_keys=True,
        )
    if not shape.values:
        return re.sub("[0-9]+", "#", shape.name)
    # nvbench names the benchmark only in the label, before the axes.
    heads = [f" {shape.label}".partition(f" {axis}=") for axis in shape.values]
    return min((head for head, found, _ in heads if found), key=len, default="")


def _named_sizes(name: str) -> dict[str, Scalar]:
    """For a case with neither shapes nor axes: n1024_k16 has n and k."""
    sizes: dict[str, Scalar] = {}
    for word, digits in _WORD_AND_NUMBER.findall(name[:200]):
        # The 16 of f16 is a type.
        is_type = word.lower() in ("f", "fp", "bf", "float", "i", "u", "int", "uint")
        is_type = is_type and digits in ("8", "16", "32", "64")
        key = word if 0 < len(word) <= 4 else "size"
        key = f"{key} {len(sizes) + 1}" if key in sizes else key
        sizes[key] = f"{word}{digits}" if is_type else int(digits)
    return sizes


def _span(sweep: Sweep) -> float:
    return max(sweep.sizes.values()) / max(min(sweep.sizes.values()), 1)
