"""The server behind `serve`: gunicorn keeps the worker processes alive, and each runs waitress.

waitress reads every request whole, and sends every answer, in one event loop. A thread is busy only
while Django works, so clients that are idle or slow keep nobody else waiting.
"""

import errno
import gc
import logging
import os
import resource
import socket
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from django.core.handlers.wsgi import WSGIHandler
from django.db import connections
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.workers.base import Worker
from waitress import create_server, wasyncore
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser

from leaderboard.scheduler.process import ChoreProcess
from leaderboard.site.own_worker import OwnWorker
from zoo.errors import InputError
from zoo.text import MAX_INPUT_BYTES

_PORT_PATIENCE_S = 1.5
_GRACE_S = 10
_ASCII = bytes(range(128))
_MOST_CONNECTIONS = 2000
# For each: its socket, and temporary files for a large request and a large answer.
_FILES_A_CONNECTION = 3
_WAITRESS = {
    "threads": 8,
    # For a probe that sends no Host header.
    "server_name": "localhost",
    "channel_timeout": 60,
    "backlog": 2048,
    "asyncore_use_poll": True,
    "recv_bytes": 2**18,
    # Most clients send all of a body before they read. Up to this size they hear our own 413.
    "max_request_body_size": 8 * MAX_INPUT_BYTES,
    # A large answer waits in a file, and not in its thread.
    "outbuf_high_watermark": 2**32,
    # The settings say when a proxy's headers are believed.
    "clear_untrusted_proxy_headers": False,
    "log_socket_errors": False,
}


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


def serve(
    listener: socket.socket,
    workers: int,
    announce: Callable[[], None],
    own_worker: OwnWorker | None = None,
) -> None:
    """Until a signal stops it. Like gunicorn, it leaves by SystemExit.

    With its own worker it is announced once that is there too, so that no job is refused.
    """
    handler = WSGIHandler()
    # Loaded before the fork, so that the workers share it and answer their first request at once.
    get_resolver().check()
    connections.close_all()
    beside = [ChoreProcess(), *filter(None, [own_worker])]
    unsaid = [announce]

    def announce_when_ready(arbiter: Arbiter) -> None:
        if unsaid and not (own_worker and own_worker.is_starting()):
            unsaid.pop()()

    def stop_those_beside(arbiter: Arbiter) -> None:
        for process in beside:
            process.stop()

    options = {
        "bind": f"fd://{listener.detach()}",
        "workers": workers,
        "worker_class": f"{__name__}.WaitressWorker",
        "timeout": 120,
        "graceful_timeout": _GRACE_S,
        "loglevel": "warning",
        "control_socket_disable": True,
        "when_ready": announce_when_ready,
        "on_exit": stop_those_beside,
    }

    class Application(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name in options.keys() & self.cfg.settings.keys():
                self.cfg.set(name, options[name])

        def load(self) -> WSGIHandler:
            return handler

    class Supervisor(Arbiter):  # type: ignore[misc]
        def manage_workers(self) -> None:
            super().manage_workers()
            for process in beside:
                process.keep_alive()
            announce_when_ready(self)

    Supervisor(Application()).run()


class _Parser(HTTPRequestParser):  # type: ignore[misc]
    def parse_header(self, header_plus: bytes) -> None:
        """curl sends `?device=Xeon®` as it is typed, which waitress would refuse."""
        line, separator, rest = header_plus.partition(b"\r\n")
        super().parse_header(quote(line, safe=_ASCII).encode() + separator + rest)


class _Channel(HTTPChannel):  # type: ignore[misc]
    parser_class = _Parser


class WaitressWorker(Worker):  # type: ignore[misc]
    def run(self) -> None:
        # It would log every request that has to wait for a thread.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        # At Python's default of 700, a board of thousands spends a third of its time collecting.
        # At 50,000, a collection is long enough to double the time of one page in ten.
        gc.set_threshold(10_000, 50)
        channels: dict[int, Any] = {}
        server = create_server(
            self.wsgi,
            channels,
            sockets=[self.sockets[0].sock],
            connection_limit=_connection_limit(),
            **_WAITRESS,
        )
        server.channel_class = _Channel

        def is_answering() -> bool:
            return any(c.requests or c.total_outbufs_len for c in server.active_channels.values())

        while self.alive and self.ppid == os.getppid():
            self.notify()
            wasyncore.loop(timeout=1, use_poll=True, map=channels, count=1)
        server.accepting, deadline = False, time.monotonic() + _GRACE_S
        while is_answering() and time.monotonic() < deadline:
            wasyncore.loop(timeout=0.1, use_poll=True, map=channels, count=1)


def _connection_limit() -> int:
    """As many as the system lets a process hold, up to our own limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_CONNECTIONS * _FILES_A_CONNECTION
    files = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, files), hard))
    return files // _FILES_A_CONNECTION
