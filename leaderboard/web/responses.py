"""What every page with tables shares: clear refusals, and exports from the same address."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from leaderboard.web import errors
from leaderboard.web.tables import Table, export
from zoo.errors import InputError

View = Callable[..., HttpResponse]


def page(view: View) -> View:
    """For a view that only reads."""
    return require_safe(refusing(view))


def refusing(view: View) -> View:
    """Answer the view's InputError with a 400 that names the cause."""

    @wraps(view)
    def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
        try:
            return view(request, **arguments)
        except InputError as error:
            return errors.bad_request(request, error)

    return guarded


def respond(request: HttpRequest, template: str, context: Mapping[str, Any]) -> HttpResponse:
    """The page, or with `?export=` one of the tables among the context's values."""
    if "export" in request.GET:
        return export(request, [value for value in context.values() if isinstance(value, Table)])
    return render(request, template, context)
