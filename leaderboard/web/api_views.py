"""What the API's views share."""

import errno
import threading
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import RequestDataTooBig
from django.db import OperationalError
from django.http import HttpRequest, HttpResponseBase
from rest_framework import exceptions
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.views import APIView

from leaderboard.models import Token
from zoo.errors import InputError
from zoo.text import MAX_INPUT_BYTES

LARGE_BYTES = 2**20
# A worker's threads take turns with large bodies, which bounds its memory.
one_large_body = threading.Lock()


class ZooView(APIView):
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
            request.auth.count_upload()
