"""A child process: it answers the parent's requests, one line of JSON each, until it is killed."""

import faulthandler
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from json import dumps, loads
from pathlib import Path
from typing import Any

from runner.child.errors import explain
from runner.child.session import Session
from runner.sandbox.inside import confine

# A request such as "inspector.load" goes to that module's class, and any other to the Session.
_ROLES = {
    "ceilings": "CeilingSession",
    "inspector": "InspectorSession",
    "probe": "ProbeSession",
    "problems": "ProblemSession",
    "program": "ProgramSession",
}


# The first requests that run submitted code, in any role, or that try what such code could do.
_RUNS_CODE = ("load", "holes")


def main(channel_fd: int, transfer_fd: int) -> None:
    faulthandler.enable()
    with suppress(OSError):
        # When memory runs out the system should end this process, not the one with the results.
        Path("/proc/self/oom_score_adj").write_text("1000")
    for descriptor in (channel_fd, transfer_fd):
        os.set_inheritable(descriptor, False)
    channel = socket.socket(fileno=channel_fd)
    session, own_pid = Session(transfer_fd, channel_fd), os.getpid()

    @cache
    def role(name: str) -> object:
        return (
            getattr(import_module(f"runner.child.{name}"), _ROLES[name])(transfer_fd)
            if name
            else session
        )

    for line in channel.makefile("rb"):
        request = loads(line)
        answer = _answer(session, role, request["request"], request["arguments"])
        if os.getpid() != own_pid:
            # The implementation forked, and both copies returned.
            os._exit(0)
        channel.sendall(dumps({**answer, "id": request["id"]}).encode() + b"\n")


def _answer(
    session: Session, role: Callable[[str], object], request: str, arguments: dict[str, Any]
) -> dict[str, Any]:
    name, _, request = request.rpartition(".")
    try:
        try:
            if request in _RUNS_CODE:
                confine()
            answer: dict[str, Any] = getattr(role(name), request)(**arguments)
        finally:
            if session.tripwire:
                session.tripwire.check()
    except BaseException as error:
        failure = explain(error, request, session.device)
        detail = failure.detail[:20_000]
        return {"reason": failure.reason, "detail": detail, "is_harmless": failure.is_harmless}
    return answer
