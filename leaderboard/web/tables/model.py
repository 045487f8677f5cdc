"""A table, described once. HTML, CSV, Markdown and JSON are all made from it."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from typing import Generic, Literal, NamedTuple, TypeVar

from zoo.units import short_value

Value = str | int | float | bool | datetime | None
Tone = Literal["good", "bad", "warn", "info", "plain"]
Item = TypeVar("Item")


class Mark(NamedTuple):
    """A small label after a cell's text, on the page alone."""

    text: str
    tone: Tone = "plain"
    hint: str = ""


class Cell(NamedTuple):
    """A value with the way to show it. Only `value` reaches CSV and JSON."""

    value: Value
    text: str | None = None
    href: str | None = None
    css: str = ""
    hint: str = ""
    # Shows the text as a status pill.
    tone: Tone | None = None
    # The implementation's place in the palette, shown as a dot.
    colour: int | None = None
    marks: Sequence[Mark] = ()
    # A second, quieter line.
    note: str = ""
    # A bar in place of the text: its two ends, from 0 to 1.
    bar: tuple[float, float] | None = None
    # A small line in place of the text, through these values. They are above zero.
    trend: Sequence[float] = ()
    # A tick box in place of the text. It sends the value, under this name, with the form `ticked`.
    tick: str = ""


@dataclass(frozen=True)
class Column(Generic[Item]):
    """`key` names the column in CSV and JSON, `title` for people."""

    key: str
    title: str
    read: Callable[[Item], Cell | Value]
    # Turns base units into human ones. A column that has it is aligned as numbers.
    show: Callable[[float], str] | None = None
    _: KW_ONLY
    hint: str = ""
    # "name" and "short" may be cut, "prose" wraps, "mono" is for hashes, phones hide "minor".
    css: str = ""
    only: Literal["page", "export"] | None = None
    colour: int | None = None
    # Off where users chose the key, which then gives way to ours of the same name.
    reserved: bool = True

    def cell(self, item: Item) -> Cell:
        found = self.read(item)
        return found if isinstance(found, Cell) else Cell(found)

    def text(self, cell: Cell) -> str:
        """The cell as people read it."""
        value = cell.value
        if cell.text is not None:
            return cell.text
        if value is None or isinstance(value, str):
            return value or ""
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, datetime):
            return format_time(value)
        return self.show(value) if self.show else short_value(value, None)


@dataclass(frozen=True)
class Table(Generic[Item]):
    """One row for each item. Cells are computed only for the rows and columns that are shown."""

    # Unique on its page: the anchor, and the `table` of an export's address.
    name: str
    title: str
    columns: Sequence[Column[Item]]
    items: Sequence[Item]
    _: KW_ONLY
    caption: str = ""
    empty: str = "Nothing here yet."
    css: str = ""
    page_size: int = 100
    # Off where the items are one page of a longer list, as sorting them alone would mislead.
    sortable: bool = True

    def columns_for(self, place: Literal["page", "export"]) -> list[Column[Item]]:
        return [column for column in self.columns if column.only in (None, place)]


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(" ", "minutes").removesuffix("+00:00")
