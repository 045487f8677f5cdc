"""The API's description of itself."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard.api.base import ZooView, absolute_url
from zoo import schema

_ROUTES = (
    "submissions",
    "imports",
    "leaderboard",
    "history",
    "kernels",
    "devices",
    "alerts",
    "jobs",
    "workers",
    "schema",
)


class Root(ZooView):
    @extend_schema(exclude=True)
    def get(self, request: Request) -> Response:
        routes = (*_ROUTES, "docs")
        return Response({name: absolute_url(request, f"{request.path}{name}/") for name in routes})


@require_safe
def docs(request: HttpRequest) -> HttpResponse:
    """Swagger UI from our own static files, with no inline script."""
    return render(request, "api/docs.html")


def add_document_schema(result: dict[str, Any], **_: object) -> dict[str, Any]:
    """Uploads are described by the very JSON Schema that checks them."""
    document = {key: part for key, part in schema.load("submission").items() if key[0] != "$"}
    result["components"]["schemas"]["Document"] = document
    return result
