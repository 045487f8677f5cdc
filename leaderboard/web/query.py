"""Reading a page's address. A bad value raises InputError, which the page answers with a 400."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from django.db.models import Q, QuerySet
from django.http import HttpRequest

from leaderboard.web.links import Argument
from zoo.errors import InputError, Problem, excerpt


def texts(request: HttpRequest, name: str) -> list[str]:
    values = [value for value in request.GET.getlist(name) if value]
    if any("\0" in value for value in values):
        raise InputError(Problem(name, "may not hold a NUL character"))
    return values


def text(request: HttpRequest, name: str) -> str | None:
    values = texts(request, name)
    return values[-1] if values else None


def required(request: HttpRequest, name: str) -> str:
    if (value := text(request, name)) is None:
        raise InputError(Problem(name, "is missing from the address"))
    return value


def integer(request: HttpRequest, name: str) -> int | None:
    value = text(request, name)
    return None if value is None else whole_number(name, value)


def whole_number(name: str, value: str) -> int:
    # Eighteen digits fit the integers of every database.
    if not re.fullmatch(r"[0-9]{1,18}", value.strip()):
        raise InputError(Problem(name, f'"{excerpt(value)}" is not a whole number'))
    return int(value)


def choice(request: HttpRequest, name: str, options: Sequence[str]) -> str | None:
    value = text(request, name)
    if value is not None and value not in options:
        known = ", ".join(map(excerpt, options[:20])) or "(none)"
        raise InputError(Problem(name, f'"{excerpt(value)}" is not one of {known}'))
    return value


def naming(rows: QuerySet[Any], field: str, text: str) -> Q:
    """For a typed filter: the very name if one of the rows has it, else any name that holds it."""
    exact = Q(**{field: text})
    if rows.filter(exact).exists():
        return exact
    return Q(*(Q(**{f"{field}__icontains": word}) for word in text.replace("*", " ").split()[:20]))


def changed(request: HttpRequest, changes: Mapping[str, Argument]) -> str:
    """The page's own query with some values replaced; None removes one."""
    kept = {name: given for name, given in request.GET.lists() if name not in changes}
    new = {name: value for name, value in changes.items() if value is not None}
    return f"?{urlencode({**kept, **new}, doseq=True)}"
