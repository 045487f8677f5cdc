"""benchdnn's output templates: which field of a line holds what."""

import re
from dataclasses import dataclass
from functools import cache, cached_property

from zoo.errors import InputError
from zoo.importers.number_style import is_number

_MEASURED = re.compile(
    r"([-0+]?)([kmg]?)(time|flops|ctime|cpdtime|cptime|ops|freq|clocks|bw|(?:i|o|io)bytes)"
)
_PLAIN_MODIFIERS = {"min_": "-", "avg_": "0", "max_": "+"}
_LETTERS_OF_2018 = {"t": "time", "p": "flops", "O": "ops", "F": "freq", "c": "clocks"}
_LETTERS_OF_2018 |= {"n": "name", "d": "prb", "D": "desc"}
_SCALES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_NOT_IDENTITY = ("perf", "engine", "impl", "name", "idx")
_RATES = ("-time", "-gflops", "0time", "0gflops")


@dataclass(frozen=True)
class Measured:
    position: int
    quantity: str
    modifier: str  # "-" minimum, "0" average, "+" maximum
    scale: float


@dataclass(frozen=True)
class Template:
    """Fields in lower case, without their percent signs. `prefix` starts every line."""

    fields: tuple[str, ...]
    delimiter: str = ","
    prefix: str = ""

    @cached_property
    def measured(self) -> list[Measured]:
        return [
            Measured(i, m[3], m[1] or ("+" if m[3] == "ctime" else "-"), _SCALES[m[2]])
            for i, field in enumerate(self.fields)
            if (m := _MEASURED.fullmatch(field))
        ]

    @cached_property
    def identity(self) -> list[int]:
        """The fields that say which problem ran."""
        if "prb" in self.fields:
            return [self.fields.index("prb")]
        return [
            index
            for index, field in enumerate(self.fields)
            if field not in (*_NOT_IDENTITY, self.prefix) and not _MEASURED.fullmatch(field)
        ]

    def align(self, cells: list[str]) -> list[str] | None:
        """A cell for each field, or None if there are too few. The problem may hold commas."""
        surplus = len(cells) - len(self.fields)
        if surplus < 0 or not self.identity:
            return None
        start = self.identity[-1]
        spread = cells[start : start + surplus + 1]
        if surplus and "prb" in self.fields and is_number(spread[-1]):
            raise InputError(
                f"has {len(cells)} fields, but the template has {len(self.fields)}; was it saved "
                "with decimal commas, or written with another template?"
            )
        return [*cells[:start], ",".join(spread), *cells[start + surplus + 1 :]]


# For a log with no header, where every line is matched to one of a few templates.
_built_in = cache(Template)


def from_header(cells: list[str], delimiter: str) -> Template:
    """From "perf,%prb%,%-time%" or from the plain "perf,prb,min_time"."""
    is_literal = cells[0].lower() == "perf" or ("%" in "".join(cells) and "%" not in cells[0])
    template = Template(tuple(map(_field, cells)), delimiter, cells[0].lower() * is_literal)
    if not any(field.quantity in ("time", "flops") for field in template.measured):
        raise InputError("the template has no field of its own for a time, such as %-time%")
    if not template.identity:
        raise InputError("the template has no field of its own for the problem, such as %prb%")
    return template


def from_shape(cells: list[str], delimiter: str) -> Template:
    """The built-in or CI template that a line follows, for logs that have lost their header."""
    if cells[0].lower() != "perf":
        numbers = _trailing_numbers(cells)
        if numbers > 2:
            raise InputError('has no "Output template:" line above it to say which is the time')
        return _built_in(("prb", "-time", "unknown")[: max(numbers, 1) + 1], delimiter)
    problem = next((index for index, cell in enumerate(cells) if cell.startswith("--")), None)
    numbers = _trailing_numbers(cells)
    if numbers == 2 and problem == 2:
        return _built_in(("perf", "engine", "prb", "-time", "0time"), delimiter, "perf")
    if numbers < 5 or len(cells) < 8:
        raise InputError('follows no built-in template, and has no "Output template:" line')
    if cells[1].lower() not in ("cpu", "gpu"):
        head = ["name", "prb"]
    elif problem == 3 or (problem is None and len(cells) == 10):
        head = ["engine", "name", "prb"]
    else:
        head = ["engine", "impl", "name", "desc" if problem is None else "prb"]
    # The field after the operation count is a frequency or a creation time, by version.
    return _built_in(("perf", *head, *("gops", "freq")[: numbers - 4], *_RATES), delimiter, "perf")


def _trailing_numbers(cells: list[str]) -> int:
    """Up to the six that end the built-in templates."""
    last = cells[:-7:-1]
    return next((count for count, cell in enumerate(last) if not is_number(cell)), len(last))


def _field(text: str) -> str:
    if old := re.fullmatch(r"%([-0+]?[KMG]?)([A-Za-z])", text):
        return old[1].lower() + _LETTERS_OF_2018.get(old[2], old[2])
    field = text.strip("%").lower()
    return _PLAIN_MODIFIERS[field[:4]] + field[4:] if field[:4] in _PLAIN_MODIFIERS else field
