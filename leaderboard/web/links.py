"""Addresses of the pages. Names travel in the query, as they may hold any character."""

from collections.abc import Sequence
from functools import cache
from urllib.parse import urlencode

from django.conf import settings
from django.http import HttpRequest
from django.urls import get_script_prefix, reverse

Argument = str | int | Sequence[str] | None


def board(
    kernel: str, device: str | None = None, timing: str | None = None, **query: Argument
) -> str:
    return page("board", kernel=kernel, device=device, timing=timing, **query)


def case(
    kernel: str, name: str, device: str | None = None, timing: str | None = None, **query: Argument
) -> str:
    return page("case", kernel=kernel, case=name, device=device, timing=timing, **query)


def problem(kernel: str) -> str:
    return page("problem", kernel=kernel)


def implementation(kernel: str, name: str, account: str | None = None, **query: Argument) -> str:
    return page("implementation", kernel=kernel, name=name, account=account, **query)


def submission(submission_id: int) -> str:
    return f"{page('submissions')}{submission_id}/"


def alert(alert_id: int) -> str:
    return f"{page('alerts')}{alert_id}/"


def compare(base_id: int, new_id: int) -> str:
    return page("compare", base=base_id, new=new_id)


def page(route: str, /, **query: Argument) -> str:
    """A named route with the arguments that have a value. Cheap enough for every row of a table."""
    path = _path(route, get_script_prefix())
    given = urlencode({k: v for k, v in query.items() if v not in (None, "")}, doseq=True)
    return f"{path}?{given}" if given else path


def absolute_url(request: HttpRequest, path: str) -> str:
    """Of a page, at the address where people reach it."""
    origin = settings.ZOO_PUBLIC_URL or request.META.get("zoo.public_url")
    return f"{origin or f'{request.scheme}://{request.get_host()}'}{path}"


def web_address(url: str | None) -> str | None:
    """An uploaded address if it is safe to link to. Any other scheme could run script."""
    return url if url and url.lower().startswith(("http://", "https://")) else None


@cache
def _path(route: str, script_prefix: str) -> str:
    return reverse(route)
