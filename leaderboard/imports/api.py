"""POST imports/: what import_results does, for a client that has only curl."""

from io import BytesIO
from types import SimpleNamespace
from typing import Any

from django.core.files.uploadhandler import MemoryFileUploadHandler
from django.http import QueryDict
from django.http.multipartparser import MultiPartParser, MultiPartParserError
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from leaderboard.api.submissions import AdoptionQuery, ReceiptSerializer, adoption_check
from leaderboard.imports.storing import store
from leaderboard.web.api import UploadView, errors, names, text
from zoo.errors import InputError, Problem, excerpt, refuse
from zoo.importers.converting import converting
from zoo.importers.options import HELP, Options

_PARAMETERS = {
    "name": "the file's name, whose stem gives the default names",
    **HELP,
    "adopt_cases": "1 makes the file's cases the ranked ones; for the kernel's owner or an admin",
}
_FILE = {"type": "string", "format": "binary"}


class ImportedSubmissionSerializer(ReceiptSerializer):
    created = serializers.BooleanField(help_text="False if this account had uploaded it before.")
    kernel = text()
    implementation = text()
    device = text()


class ColumnSerializer(serializers.Serializer[Any]):
    header = text()
    role = text('Such as "axis" or "time in ms".')


class ImportSerializer(serializers.Serializer[Any]):
    format = text("What the file was recognised as.")
    warnings = names("About the file as a whole.")
    hints = serializers.ListField(
        child=text(), required=False, help_text="Flags that might make more of the import, if any."
    )
    columns = ColumnSerializer(
        many=True, required=False, help_text="For the formats table and triton-csv."
    )
    submissions = ImportedSubmissionSerializer(many=True)


class Imports(UploadView):
    @extend_schema(
        operation_id="import_results",
        parameters=[
            OpenApiParameter(name, OpenApiTypes.STR, description=meaning)
            for name, meaning in _PARAMETERS.items()
        ],
        request={
            "application/octet-stream": _FILE,
            "multipart/form-data": {
                "type": "object",
                "properties": {"file": _FILE},
                "required": ["file"],
            },
        },
        responses={
            201: OpenApiResponse(ImportSerializer, "Stored."),
            200: OpenApiResponse(ImportSerializer, "This account has imported it before."),
            **errors(403, 413, 429),
        },
    )
    def post(self, request: Request) -> Response:
        """Import a file in any format that import_results reads: whole or not at all, and once."""
        data, given = self.body(), request.query_params.dict()
        if request.content_type.lower().startswith("multipart/"):
            data, fields = _only_file(data, request)
            given = fields | given
        refuse(
            Problem(excerpt(name), f"is not one of the parameters: {', '.join(_PARAMETERS)}")
            for name in given.keys() - _PARAMETERS.keys()
        )
        file_name = given.pop("name", "")
        flag = AdoptionQuery(data={"adopt_cases": given.pop("adopt_cases", "") or False})
        flag.is_valid(raise_exception=True)
        adoption = adoption_check(request) if flag.validated_data["adopt_cases"] else None
        with converting(data, file_name, Options.parse(**given)) as (contents, bodies):
            del data  # up to 32 MiB that storing does not need
            stored = store(contents.found, bodies, self.account, adoption)
        each = [SimpleNamespace(**vars(one.found), **vars(one.receipt)) for one in stored]
        imported = {"format": contents.format, "warnings": contents.warnings, "submissions": each}
        imported |= {key: told for key in ("hints", "columns") if (told := getattr(contents, key))}
        answer = ImportSerializer(imported, context={"request": request}).data
        return Response(answer, status=201 if any(s.receipt.created for s in stored) else 200)


class _AlwaysInMemory(MemoryFileUploadHandler):
    """The body has been read within its limit already."""

    def handle_raw_input(self, *args: Any, **kwargs: Any) -> None:
        self.activated = True


def _only_file(body: bytes, request: Request) -> tuple[bytes, dict[str, str]]:
    """The file of a multipart body, and the other fields with the file's name among them."""
    headers = {"CONTENT_TYPE": request.content_type, "CONTENT_LENGTH": len(body)}
    fields: QueryDict
    try:
        fields, files = MultiPartParser(headers, BytesIO(body), [_AlwaysInMemory()]).parse()
    except (MultiPartParserError, LookupError, ValueError):
        raise InputError("the multipart body is malformed") from None
    found = [file for _, listed in files.lists() for file in listed]
    if len(found) != 1:
        raise InputError(
            Problem("file", f"send one file, as with -F file=@PATH; {len(found)} came")
        )
    texts = {name: str(value) for name, value in fields.items()}
    return found[0].read(), {"name": found[0].name or "", **texts}
