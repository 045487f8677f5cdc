"""What every page with tables shares: clear refusals, and exports from the same address."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from leaderboard.web import errors, query
from leaderboard.web.tables import Table, export
from zoo.errors import InputError

View = Callable[..., HttpResponse]
Row = TypeVar("Row", bound=Model)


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


def newest_first(
    request: HttpRequest, rows: QuerySet[Row], on_a_page: int, in_an_export: int = 10_000
) -> tuple[list[Row], dict[str, Any]]:
    """One page, and the links to others. By id, the last page costs the same as the first."""
    if (before := query.integer(request, "before")) is not None:
        rows = rows.filter(pk__lt=before)
    limit = in_an_export if "export" in request.GET else on_a_page
    found = list(rows.order_by("-pk")[: limit + 1])
    return found[:limit], {
        "older": len(found) > limit and query.changed(request, {"before": str(found[-2].pk)}),
        "newest": before is not None and query.changed(request, {"before": None}),
    }


def respond(request: HttpRequest, template: str, context: Mapping[str, Any]) -> HttpResponse:
    """The page, or with `?export=` one of the tables among the context's values."""
    if "export" in request.GET:
        return export(request, [value for value in context.values() if isinstance(value, Table)])
    return render(request, template, context)
