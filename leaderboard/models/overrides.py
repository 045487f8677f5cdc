"""What an upload's query supplies for a runner that writes only the base schema."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from zoo.documents import Document
from zoo.errors import excerpt


@dataclass(frozen=True)
class Overrides:
    implementation: str | None = None
    device: str | None = None
    timing: str | None = None
    commit: str | None = None
    branch: str | None = None
    commit_time: str | None = None

    def given(self) -> dict[str, str]:
        return {name: value for name, value in vars(self).items() if value}


NO_OVERRIDES = Overrides()

_PLACES = {
    "implementation": ("implementation", "name"),
    "device": ("device", "name"),
    "timing": ("timing", None),
    "commit": ("commit", "id"),
    "branch": ("commit", "branch"),
    "commit_time": ("commit", "time"),
}


def apply_overrides(document: Document, overrides: Overrides) -> Document:
    """A copy of a valid document with its gaps filled. What it says itself stands."""
    filled = dict(document)
    for name, value in overrides.given().items():
        field, inner = _PLACES[name]
        if inner is None:
            filled.setdefault(field, value)
        else:
            filled[field] = {inner: value, **filled.get(field, {})}
    return filled


def ignored_overrides(document: Document, overrides: Overrides) -> Iterator[str]:
    for name, value in overrides.given().items():
        field, inner = _PLACES[name]
        own: Any = document.get(field) if inner is None else document.get(field, {}).get(inner)
        if own not in (None, value):
            yield f'?{name}={excerpt(value)} was ignored, as the document says "{excerpt(own)}".'
