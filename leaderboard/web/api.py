"""What the API's routes are built from: their base views, fields, and pages of lists."""

import errno
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from operator import attrgetter
from tempfile import SpooledTemporaryFile
from typing import Any, TypeVar

from django.contrib.auth.models import User
from django.core.exceptions import RequestDataTooBig
from django.db import OperationalError
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponseBase
from drf_spectacular.utils import OpenApiResponse, inline_serializer
from rest_framework import exceptions, serializers
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from leaderboard.models import Token
from leaderboard.models.rate_limits import count_upload
from leaderboard.web.errors import ErrorsSerializer
from zoo.errors import InputError
from zoo.text import MAX_INPUT_BYTES

LARGE_BYTES = 2**20
# A worker's threads take turns with large bodies, which bounds its memory.
one_large_body = threading.Lock()


class AlwaysJson(DefaultContentNegotiation):
    """A browser's or a script's Accept header is no reason to refuse an answer."""

    def select_renderer(
        self, request: Request, renderers: Any, format_suffix: str | None = None
    ) -> Any:
        return renderers[0], renderers[0].media_type


class ZooView(APIView):
    content_negotiation_class = AlwaysJson

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        with ExitStack() as self._held:
            return super().dispatch(request, *args, **kwargs)

    @property
    def account(self) -> User:
        if not isinstance(user := self.request.user, User):
            raise exceptions.NotAuthenticated
        return user

    def body(self) -> bytes:
        """The request's content whatever its type says, or 413 before too much is read."""
        environ = self.request.META
        if environ.get("HTTP_CONTENT_ENCODING", "identity") != "identity":
            raise InputError("send the body as it is, with no Content-Encoding")
        declared = str(environ.get("CONTENT_LENGTH") or "")
        if declared.isdecimal() and (len(declared) > 18 or int(declared) > MAX_INPUT_BYTES):
            raise RequestDataTooBig
        # Django takes a chunked request, which has no length, for an empty one.
        is_chunked = not declared and environ.get("wsgi.input_terminated")
        stream = environ["wsgi.input"] if is_chunked else self.request._request
        # Another WSGI server may hand it over as it comes, and a slow client must hold no lock.
        with SpooledTemporaryFile(LARGE_BYTES) as body:
            try:
                while body.tell() <= MAX_INPUT_BYTES and (piece := stream.read(LARGE_BYTES)):
                    body.write(piece)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EFBIG):
                    raise OperationalError(error) from None
                raise InputError("the connection broke before the whole body had come") from None
            if body.tell() > MAX_INPUT_BYTES:
                raise RequestDataTooBig
            if body.tell() > LARGE_BYTES:
                self._held.enter_context(one_large_body)
            body.seek(0)
            return body.read()


class UploadView(ZooView):
    """Each write counts towards its token's rate limit, whether or not it is stored."""

    def check_throttles(self, request: Request) -> None:
        if request.method not in SAFE_METHODS and isinstance(request.auth, Token):
            count_upload(request.auth)


_MEANINGS = {
    400: "Bad input. Each error names its path.",
    401: "No valid token.",
    403: "The account may not do that.",
    404: "No such thing.",
    413: "The body is larger than 32 MiB.",
    429: "Too many uploads; Retry-After says how long to wait.",
    503: "The database is unavailable. Nothing was stored.",
}

MISMATCH = (
    'Empty, unless it was checked against an "earlier" version of the kernel\'s folder, or an '
    '"other" copy of it. It then has no rank.'
)


class BulkSerializer(serializers.Serializer[Any]):
    """For thousands of rows whose attributes are fit for JSON as they are. Ten times as fast."""

    @cached_property
    def _reader(self) -> tuple[list[str], Callable[[Any], Any]]:
        return list(self.fields), attrgetter(*(str(field.source) for field in self.fields.values()))

    def to_representation(self, instance: Any) -> dict[str, Any]:
        names, read = self._reader
        return dict(zip(names, read(instance), strict=True))


def errors(*statuses: int) -> dict[int, OpenApiResponse]:
    """For OpenAPI: the given refusals, and those that any route can answer with."""
    every = sorted({400, 401, 503, *statuses})
    return {status: OpenApiResponse(ErrorsSerializer, _MEANINGS[status]) for status in every}


def text(help_text: str | None = None, **options: Any) -> serializers.CharField:
    """Any text, kept as it is."""
    options = {"allow_blank": True, "trim_whitespace": False, **options}
    return serializers.CharField(help_text=help_text, **options)


def optional(help_text: str | None = None) -> serializers.CharField:
    return text(help_text, required=False)


def number(help_text: str | None = None, **options: Any) -> serializers.FloatField:
    return serializers.FloatField(help_text=help_text, allow_null=True, **options)


def names(help_text: str | None = None, **options: Any) -> serializers.ListField:
    return serializers.ListField(child=text(), help_text=help_text, **options)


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
