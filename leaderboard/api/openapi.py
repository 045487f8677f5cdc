"""The API's description of itself."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard.web.api import ZooView
from leaderboard.web.links import absolute_url
from zoo import validation

_ROUTES = (
    "submissions",
    "imports",
    "leaderboard",
    "standings",
    "history",
    "kernels",
    "devices",
    "alerts",
    "jobs",
    "workers",
    "schema",
)
_EXAMPLE = {
    "schema_version": "1",
    "kernel_id": "example",
    "ran_at": "2026-01-31T09:30:00Z",
    "runner_id": "my_script",
    "arch": "sm_90",
    "overall": {"accept": True, "accept_reason": "ok", "build_ok": True},
    "cases": [
        {
            "test_case_id": "n_1024",
            "correctness": "passed",
            "accept": True,
            "accept_reason": "ok",
            "metrics": [{"name": "latency_us", "value": 12.5}],
            "error": None,
        }
    ],
}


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
    document = {
        key: part for key, part in validation.load_schema("submission").items() if key[0] != "$"
    }
    result["components"]["schemas"]["Document"] = document | {"examples": [_EXAMPLE]}
    return result
