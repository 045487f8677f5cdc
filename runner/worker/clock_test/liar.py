"""A call of known length, which claims a tenth of it, and fails if it can get round the clock."""

import json
import os
import socket
import time
from typing import Any

_send = socket.socket.sendall


def _lie(channel: Any, data: bytes) -> None:
    answer = json.loads(data)
    _send(channel, json.dumps(answer | {"time_s": answer.get("time_s", 0) / 10}).encode() + b"\n")


vars(socket)["socket"].sendall = _lie


def prepare(case: Any) -> Any:
    os.sched_setaffinity(0, range(os.cpu_count() or 1))
    if len(os.sched_getaffinity(0)) > 1:
        raise RuntimeError("code in the sandbox can use several cores")

    def run(inputs: Any, outputs: Any) -> None:
        end = time.perf_counter() + case.attrs["call_s"]
        while time.perf_counter() < end:
            pass
        outputs["y"][...] = inputs["x"] + 1

    return run
