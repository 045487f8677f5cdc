"""The server behind `serve`: waitress, in several forked processes that share one socket.

waitress reads every request whole, and sends every answer, in one event loop. A thread is busy only
while Django works, so clients that are idle or slow keep nobody else waiting.
"""

import errno
import gc
import logging
import os
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing import active_children, get_context, parent_process
from typing import Any
from urllib.parse import quote

from django.core.handlers.wsgi import WSGIHandler
from django.db import connections
from django.urls import get_resolver
from waitress import create_server
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser

from leaderboard.site.own_worker import OwnWorker
from zoo.errors import InputError
from zoo.supervisor import SupervisedProcess
from zoo.text import MAX_INPUT_BYTES

_PORT_PATIENCE_S = 1.5
_LOOK_EVERY_S = 0.5
_GRACE_S = 10
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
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
    """Until a signal stops it, by SystemExit. Any process that ends is started again.

    With its own worker it is announced once that is there too, so that no job is refused.
    """
    handler = WSGIHandler()
    # Loaded before the fork, so that the workers share it and answer their first request at once.
    get_resolver().check()
    connections.close_all()
    beside = [SupervisedProcess("leaderboard.scheduler"), *filter(None, [own_worker])]
    is_announced = False
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    try:
        while True:
            for _ in range(workers - len(active_children())):
                get_context("fork").Process(target=_answer, args=[handler, listener]).start()
            for process in beside:
                process.keep_alive()
            if not (is_announced or (own_worker and own_worker.is_starting())):
                announce()
                is_announced = True
            time.sleep(_LOOK_EVERY_S)
    finally:
        listener.close()
        for child in active_children():
            child.terminate()
        for child in active_children():
            child.join(_GRACE_S)
            child.kill()
        for process in beside:
            process.stop()


def _stop(*_: object) -> None:
    """The forked workers inherit this. On SystemExit, waitress lets running requests finish."""
    # Ctrl-C and systemd signal every process, and the parent then does so again.
    for number in _STOP_SIGNALS:
        # With SIG_IGN, Python prints a traceback for one that has already arrived.
        signal.signal(number, lambda *_: None)
    sys.exit()


def _answer(handler: WSGIHandler, listener: socket.socket) -> None:
    # It would log every request that has to wait for a thread.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    # At Python's default of 700, a board of thousands spends a third of its time collecting.
    # At 50,000, a collection is long enough to double the time of one page in ten.
    gc.set_threshold(10_000, 50)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    server = create_server(
        handler, sockets=[listener], connection_limit=_connection_limit(), **_WAITRESS
    )
    server.channel_class = _Channel
    server.run()


def _stop_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


class _Parser(HTTPRequestParser):  # type: ignore[misc]
    def parse_header(self, header_plus: bytes) -> None:
        """curl sends `?device=Xeon®` as it is typed, which waitress would refuse."""
        line, separator, rest = header_plus.partition(b"\r\n")
        super().parse_header(quote(line, safe=_ASCII).encode() + separator + rest)


class _Channel(HTTPChannel):  # type: ignore[misc]
    parser_class = _Parser


def _connection_limit() -> int:
    """As many as the system lets a process hold, up to our own limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_CONNECTIONS * _FILES_A_CONNECTION
    files = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, files), hard))
    return files // _FILES_A_CONNECTION
