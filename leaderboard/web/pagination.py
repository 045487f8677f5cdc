"""Pages of a list as {"next", "results"}. By id, so uploads meanwhile shift nothing."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from drf_spectacular.utils import inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

Row = TypeVar("Row", bound=Model)
MAX_ID = 2**63 - 1


class PageQuery(serializers.Serializer[Any]):
    limit = serializers.IntegerField(min_value=1, max_value=1000, default=100)
    cursor = serializers.IntegerField(
        min_value=0, max_value=MAX_ID, required=False, help_text="As in `next`."
    )


def read_query(request: Request, shape: type[serializers.Serializer[Any]]) -> dict[str, Any]:
    query = shape(data=request.query_params)
    query.is_valid(raise_exception=True)
    return dict(query.validated_data)


def page_of(item: type[serializers.Serializer[Any]]) -> serializers.Serializer[Any]:
    """The shape of a page, for OpenAPI."""
    fields = {"next": serializers.URLField(allow_null=True), "results": item(many=True)}
    return inline_serializer(item.__name__.removesuffix("Serializer") + "Page", fields)


def respond_with_page(
    request: Request,
    rows: QuerySet[Row],
    describe: Callable[[list[Row]], Any],
    *,
    newest_first: bool = True,
) -> Response:
    query = read_query(request, PageQuery)
    if "cursor" in query:
        rows = rows.filter(**{"pk__lt" if newest_first else "pk__gt": query["cursor"]})
    limit = query["limit"]
    found = list(rows.order_by("-pk" if newest_first else "pk")[: limit + 1])
    following = None
    if len(found) > limit:
        following = replace_query_param(request.build_absolute_uri(), "cursor", found[limit - 1].pk)
    return Response({"next": following, "results": describe(found[:limit])})
