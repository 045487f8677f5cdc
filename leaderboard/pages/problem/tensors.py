"""A kernel's inputs, outputs and attributes, summed up over its cases."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from leaderboard.web import cells
from leaderboard.web.tables.model import Cell, Column, Mark, Table
from zoo.cases import CaseDefinition, Tensor
from zoo.errors import excerpt, some_of


@dataclass
class Operand:
    """What one name stands for, in each case that has it."""

    name: str
    role: str
    tensors: list[Tensor] = field(default_factory=list)
    values: list[str] = field(default_factory=list)


def tensors_table(cases: Sequence[CaseDefinition], scratch: Sequence[str] = ()) -> Table[Operand]:
    def name(operand: Operand) -> Cell:
        uses = max(len(operand.tensors), len(operand.values))
        marks = [Mark(f"in {uses:,} of {len(cases):,} cases")] if uses < len(cases) else []
        if operand.role == "input" and operand.name in scratch:
            marks.append(Mark("scratch", "info"))
        return Cell(operand.name, marks=marks)

    columns: list[Column[Operand]] = [
        Column("name", "Name", name, css="name tight"),
        Column("role", "Role", lambda o: o.role, css="tight"),
        Column("dtype", "Type", lambda o: _some(t.dtype_name for t in o.tensors), css="tight"),
        Column("shape", "Shape", lambda o: _shapes(o.tensors), css="prose"),
        Column("data", "Data", lambda o: _some(o.values), css="prose minor"),
    ]
    operands = _operands(cases)
    shown = cells.hide_empty(columns, operands)
    caption = "Lengths range over the cases." if cases[1:] else ""
    caption += " An implementation may overwrite a scratch input." * bool(scratch)
    return Table(
        "tensors", "Inputs and outputs", shown, operands, caption=caption.strip(), sortable=False
    )


def _operands(cases: Sequence[CaseDefinition]) -> list[Operand]:
    found: dict[tuple[str, str], Operand] = {}

    def operand(name: str, role: str) -> Operand:
        return found.setdefault((name, role), Operand(name, role))

    for case in cases:
        signature, in_place = case.signature, case.signature.in_place
        for name, tensor in signature.inputs.items():
            each, data = operand(name, "in place" if name in in_place else "input"), case.data[name]
            each.tensors.append(tensor)
            is_number = data["kind"] == "constant" and not tensor.shape
            each.values.append(_text(data["value"]) if is_number else data["kind"])
        for name, tensor in signature.outputs.items():
            if name not in in_place:
                operand(name, "output").tensors.append(tensor)
        for name, value in signature.attrs.items():
            operand(name, "attribute").values.append(_text(value))
    roles = ("input", "in place", "output", "attribute")
    return sorted(found.values(), key=lambda each: roles.index(each.role))


def _shapes(tensors: Iterable[Tensor]) -> str:
    """As in 1–16 × 4096, for each number of dimensions."""
    by_rank = defaultdict(list)
    for tensor in tensors:
        by_rank[len(tensor.shape)].append(tensor.shape)
    ranges = (map(_range, zip(*by_rank[rank], strict=True)) for rank in sorted(by_rank))
    return ", or ".join(" × ".join(axes) or "scalar" for axes in ranges)


def _range(lengths: Sequence[int]) -> str:
    low, high = min(lengths), max(lengths)
    return str(low) if low == high else f"{low}–{high}"


def _some(texts: Iterable[str]) -> str:
    return some_of(list(dict.fromkeys(texts)))


def _text(value: object) -> str:
    return excerpt(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 40)
