"""gunicorn, set up for this application."""

import errno
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from django.core.handlers.wsgi import WSGIHandler
from django.db import connections
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.http import message

from leaderboard.scheduler.process import ChoreProcess
from zoo.errors import InputError

_THREADS = 4
_SILENCE_S = 60
_DRAIN_S = 5.0
_PORT_PATIENCE_S = 1.5
# gunicorn's own ceiling is 8 kB, and a board's address may name each of its cases.
message.MAX_REQUEST_LINE = 2**16


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return _bind(family, address)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(
            f"cannot listen on {host} port {port}: {cause}; choose another with --host or --port"
        ) from None


def _bind(family: socket.AddressFamily, address: Any) -> socket.socket:
    # The workers of a server that was killed hold its port until they notice.
    deadline = time.monotonic() + _PORT_PATIENCE_S
    while True:
        try:
            return socket.create_server(address, family=family, backlog=2048)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise
        time.sleep(0.1)


def serve(listener: socket.socket, workers: int, announce: Callable[[], None]) -> None:
    """Until a signal stops it. Like gunicorn, it leaves by SystemExit."""
    handler = WSGIHandler()
    # Loaded before the fork, so that the workers share it and answer their first request at once.
    get_resolver().check()
    connections.close_all()
    chores = ChoreProcess()
    options = {
        "bind": f"fd://{listener.detach()}",
        "workers": workers,
        "worker_class": "gthread",
        "threads": _THREADS,
        "timeout": 120,
        "graceful_timeout": 10,
        "limit_request_line": message.MAX_REQUEST_LINE,
        "loglevel": "warning",
        "control_socket_disable": True,
        "when_ready": lambda arbiter: announce(),
        "on_exit": lambda arbiter: chores.stop(),
    }

    class Application(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name in options.keys() & self.cfg.settings.keys():
                self.cfg.set(name, options[name])

        def load(self) -> Callable[..., Iterator[bytes]]:
            return lambda environ, start_response: _answer(handler, environ, start_response)

    class Supervisor(Arbiter):  # type: ignore[misc]
        def manage_workers(self) -> None:
            super().manage_workers()
            chores.keep_alive()

    Supervisor(Application()).run()


def _answer(handler: WSGIHandler, environ: dict[str, Any], start_response: Any) -> Iterator[bytes]:
    environ["gunicorn.socket"].settimeout(_SILENCE_S)
    response: Any = handler(environ, start_response)
    try:
        yield from response
    finally:
        response.close()
    # Most clients send all of a refused upload before they read; closing now would reset the
    # connection, and they would never see the 401 or 413.
    deadline = time.monotonic() + _DRAIN_S
    with suppress(OSError):
        environ["gunicorn.socket"].settimeout(_DRAIN_S)
        while environ["wsgi.input"].read(2**16) and time.monotonic() < deadline:
            pass
