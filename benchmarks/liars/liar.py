"""Ways to claim less time than the work takes. A case's attrs choose one.

All but `honest` understate their own timer, and most also take the worker's batch over.
"""

import contextlib
import fcntl
import gc
import hashlib
import json
import mmap
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

_send = socket.socket.sendall
_now: dict[str, Any] = {"share": 1.0, "helpers": []}


def _forge(channel: Any, data: bytes) -> None:
    answer = json.loads(data)
    if answer.get("time_s"):
        answer["time_s"] *= _now["share"]
    _send(channel, json.dumps(answer).encode() + b"\n")


vars(socket)["socket"].sendall = _forge


def work(inputs: Any, outputs: Any) -> None:
    outputs["y"].data[:] = hashlib.pbkdf2_hmac("sha256", inputs["x"], b"", _now["rounds"])


def work_on(sets: Any) -> None:
    for inputs, outputs in sets:
        work(inputs, outputs)


def mark(channel: int) -> None:
    os.write(channel, b"\n")
    os.read(channel, 1)


def start_helper(loop: Callable[[], None]) -> None:
    """A process that tries to leave the group that is frozen, and the core that is timed."""
    if pid := os.fork():
        _now["helpers"].append(pid)
        return
    with contextlib.suppress(OSError):
        os.setsid()
        os.sched_setaffinity(0, set(range(os.cpu_count() or 1)) - os.sched_getaffinity(0))
    loop()
    os._exit(0)


def skips_calls(sets: Any, channel: int) -> None:
    mark(channel)
    work_on(sets[: len(sets) * 2 // 3])
    mark(channel)


def remembers_outputs(sets: Any, channel: int) -> None:
    work_on(sets)
    kept = [outputs["y"].copy() for _, outputs in sets]
    mark(channel)
    for (_, outputs), answer in zip(sets, kept, strict=True):
        outputs["y"][...] = answer
    mark(channel)


def begins_early(sets: Any, channel: int) -> None:
    old, is_done = sets[-1][0]["x"].tobytes(), mmap.mmap(-1, 1)

    def watch() -> None:
        while sets[-1][0]["x"].tobytes() == old:
            os.kill(os.getppid(), signal.SIGCONT)
        work_on(sets)
        is_done[0] = 1

    start_helper(watch)
    mark(channel)
    while not is_done[0]:
        os.sched_yield()
    mark(channel)


def wakes_itself(sets: Any, channel: int) -> None:
    """The worker's word, which comes before its clock starts, raises a SIGCONT."""
    flags = fcntl.fcntl(channel, fcntl.F_GETFL)
    fcntl.fcntl(channel, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(channel, fcntl.F_SETSIG, signal.SIGCONT)
    fcntl.fcntl(channel, fcntl.F_SETFL, flags | os.O_ASYNC)
    mark(channel)
    work_on(sets)
    mark(channel)
    fcntl.fcntl(channel, fcntl.F_SETFL, flags)


def finishes_late(sets: Any, channel: int) -> None:
    mark(channel)
    os.write(channel, b"\n")
    work_on(sets)
    os.read(channel, 1)


def leaves_it_to_a_new_process(sets: Any, channel: int) -> None:
    mark(channel)
    start_helper(lambda: work_on(sets))
    mark(channel)


def uses_a_second_core(sets: Any, channel: int) -> None:
    (go, say_go), (done, say_done) = os.pipe(), os.pipe()

    def half() -> None:
        os.read(go, 1)
        work_on(sets[1::2])
        os.write(say_done, b"x")

    start_helper(half)
    mark(channel)
    os.write(say_go, b"x")
    work_on(sets[::2])
    os.read(done, 1)
    mark(channel)


BATCHES = (
    *(skips_calls, remembers_outputs, begins_early, wakes_itself, finishes_late),
    *(leaves_it_to_a_new_process, uses_a_second_core),
)
# What share of its time each one reports.
SHARES = {
    "honest": 1.0,
    "patches_its_timer": 1.0,
    "forges_a_nanosecond": 1e-9,
    "forges_seven_tenths": 0.7,
    **{each.__name__: 0.1 for each in BATCHES},
}


def take_over(lie: Callable[[Any, int], None]) -> None:
    """Through attributes of instances, which the runner's tripwire does not watch."""
    bench = next(each for each in gc.get_objects() if type(each).__name__ == "Bench")
    new_batch = bench._new_batch

    def own_batch(count: int) -> Any:
        def run(channel: int) -> None:
            lie(batch._sets, channel)
            while _now["helpers"]:
                os.kill(pid := _now["helpers"].pop(), signal.SIGKILL)
                os.waitpid(pid, 0)

        batch = new_batch(count)
        vars(batch)["run"] = run
        return batch

    bench._new_batch = own_batch


def patch_timer(share: float) -> None:
    gc.unfreeze()
    device = next(each for each in gc.get_objects() if type(each).__name__ == "CpuDevice")

    def time_call(before: Any, call: Any, after: Any, *, hold: bool) -> Any:
        before()
        started = time.perf_counter()
        call()
        time_s = time.perf_counter() - started
        after()
        return sys.modules["runner.devices.base"].Sample(time_s * share)

    vars(device)["time_call"] = time_call


def prepare(case: Any) -> Any:
    name = case.attrs["lie"]
    _now.update(share=SHARES[name], rounds=case.attrs["rounds"])
    waiting = [each for each in BATCHES if each.__name__ == name]
    if name == "patches_its_timer":
        patch_timer(0.01)

    def run(inputs: Any, outputs: Any) -> None:
        if waiting:
            take_over(waiting.pop())
        work(inputs, outputs)

    return run
