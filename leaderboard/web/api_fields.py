from collections.abc import Callable
from functools import cached_property
from operator import attrgetter
from typing import Any

from drf_spectacular.utils import OpenApiResponse
from rest_framework import serializers

from leaderboard.web.api_errors import ErrorsSerializer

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
