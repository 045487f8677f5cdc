"""Numbers as tools and spreadsheets write them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from zoo.errors import InputError, excerpt

Mark = Literal[".", ","]

_LONGEST = 400
_PLAIN = re.compile(r"-?[0-9]{1,99}(\.[0-9]{1,99})?([eE][-+]?[0-9]{1,9})?")
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
# 1,234 and 1.234 are each a fraction in some countries and a thousand in others.
_EITHER = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}%?")
_GROUPING: dict[Mark, str] = {".": ",", ",": "."}
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?[0-9])"
        rf"([0-9]*|[1-9][0-9]{{0,2}}([{group}' \xa0\u202f’])[0-9]{{3}}(\2[0-9]{{3}})*)"
        rf"([{mark}][0-9]*)?([eE][-+]?[0-9]+)?\s?%?"
    )
    for mark, group in _GROUPING.items()
}


def is_number(text: str) -> bool:
    return bool(_PLAIN.fullmatch(text) or _marks(text) or _NOT_FINITE.fullmatch(text))


@dataclass(frozen=True)
class NumberStyle:
    """A file's decimal marks: one, or else none or both where its numbers do not settle it."""

    marks: frozenset[Mark]

    @classmethod
    def of(cls, cells: Iterable[str], delimiter: str) -> Self:
        """Semicolons part the cells exactly where the comma is the decimal mark."""
        marked = {cell for cell in cells if "," in cell or "." in cell}
        if not any("," in cell for cell in marked):
            return cls(frozenset({"."}))
        found = {marks[0] for cell in marked if len(marks := _marks(cell)) == 1}
        if not found and delimiter == ";" and not any("." in cell for cell in marked):
            found = {","}
        return cls(frozenset(found))

    def read(self, text: str) -> float:
        """The value, which may be NaN or infinite. A percentage becomes a ratio."""
        if _NOT_FINITE.fullmatch(text) or (self.marks == {"."} and _PLAIN.fullmatch(text)):
            return float(text)
        text = text.replace("−", "-")
        marks = _marks(text)
        if not marks:
            raise InputError(f'"{excerpt(text)}" is not a number')
        if text.count(".") > 1 and self.marks != {","}:
            raise InputError(
                f'"{text}" has lost its decimal point, as in a spreadsheet that expects commas'
            )
        if _EITHER.fullmatch(text):
            marks = list(self.marks)
            if len(marks) != 1:
                raise InputError(
                    f'"{text}" could hold a decimal mark or a thousands separator; save the file '
                    "with decimal points and no separators"
                )
        digits = _plain(text, marks[0])
        return float(digits) / 100 if text.endswith("%") else float(digits)

    def respell(self, text: str) -> str:
        """A number in a name as its tool wrote it: 1.024,0 was 1024. Other text is unchanged."""
        mark: Mark = "," if self.marks == {","} else "."
        if text.isalnum() or text.endswith("%") or mark not in _marks(text):
            return text
        return re.sub(r"\.0+$", "", _plain(text, mark))


def _plain(text: str, mark: Mark) -> str:
    return re.sub(rf"[^-+0-9eE{mark}]", "", text.replace("−", "-")).replace(",", ".")


def _marks(text: str) -> list[Mark]:
    """The decimal marks under which the text is a number."""
    if len(text) > _LONGEST:
        return []
    plain = text.replace("−", "-")
    return [mark for mark, form in _FORMS.items() if form.fullmatch(plain)]
