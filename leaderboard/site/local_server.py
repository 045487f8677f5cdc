"""This installation on a loopback port, for the length of a command's upload."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.db import DatabaseError
from django.utils import timezone

from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.models import Token
from leaderboard.models.tokens import LOCAL_ACCOUNT, account_named
from leaderboard.site.database import prepare_database

DEFAULT_PUBLIC_URL = "http://127.0.0.1:8000"
_URL_FILE = "served-at"
_TOKEN_NAME = "a running command"


@dataclass(frozen=True)
class LocalServer:
    url: str
    token: str
    # Where `serve` shows the pages.
    public_url: str


def remember_served_url(url: str) -> None:
    """So that other commands' links lead to the port that is served."""
    with suppress(OSError):
        (settings.ZOO_DATA_DIR / _URL_FILE).write_text(url)


def served_url() -> str:
    """Where `serve` was last started."""
    with suppress(OSError):
        return (settings.ZOO_DATA_DIR / _URL_FILE).read_text()
    return DEFAULT_PUBLIC_URL


@contextmanager
def local_server() -> Iterator[LocalServer]:
    """Raises InputError or OSError if the database cannot be used."""
    prepare_database()
    public_url = settings.ZOO_PUBLIC_URL or served_url()
    with (
        _passing_token() as (token_id, secret),
        ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler) as server,
    ):
        handler = WSGIHandler()

        def application(environ: Any, start_response: Any) -> Any:
            own = {"zoo.public_url": public_url, "zoo.command_token": token_id}
            return handler(environ | own, start_response)

        server.set_app(application)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield LocalServer(f"http://127.0.0.1:{server.server_port}", secret, public_url)
        finally:
            server.shutdown()


@contextmanager
def _passing_token() -> Iterator[tuple[int, str]]:
    """A fault of the database comes as an OSError, since the runner knows nothing of Django."""
    try:
        sync_catalogue()
        account = account_named(LOCAL_ACCOUNT)
        # Those of commands that were killed. Their secrets went with them.
        long_ago = timezone.now() - timedelta(days=1)
        left_over = account.tokens.filter(name=_TOKEN_NAME, created_at__lt=long_ago)
        left_over.exclude(last_used_at__gte=long_ago).delete()
        token, secret = Token.objects.issue(account, _TOKEN_NAME)
        try:
            yield token.pk, secret
        finally:
            Token.objects.filter(pk=token.pk).delete()
    except DatabaseError as error:
        raise OSError(f"the database failed: {error}") from None
