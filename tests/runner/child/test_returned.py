"""A `run` that returns its outputs. tests/runner/pytorch has the same for tensors."""

import os

import numpy as np
import pytest

from runner.child.bench import Bench
from runner.devices.cpu import CpuDevice
from runner.reasons import Reason
from tests.runner.toy import HONEST, case_entry
from zoo.cases import Signature, Tensor
from zoo.results import Status

CACHED = """
key = x.tobytes()
if key not in state:
    time.sleep(0.002)
    state[key] = x * factor
return state[key].copy()
"""


@pytest.mark.parametrize(
    "run",
    [
        "return x * factor",
        "return {'y': (x[::-1] * factor)[::-1]}",
        f"{HONEST}; return x",
        f"{HONEST}; return y",
    ],
)
def test_it_may_return_them_and_is_otherwise_not_asked_what_it_returns(toy, run):
    assert toy.result(run).status is Status.PASSED


def test_an_input_that_is_returned_is_not_spoilt(toy):
    toy.set_cases(case_entry("small", 64, factor=1))
    assert toy.result("return x").status is Status.PASSED


def test_a_gpus_array_may_be_returned(toy):
    assert toy.result("return (x[::-1] * factor)[::-1]", device="emulated").status is Status.PASSED


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        ("return y", Reason.WRITES_NOTHING),
        ("return x * factor if calls == 1 else np.empty_like(x)", Reason.FIRST_CALLS_ONLY),
        ("return state.setdefault(0, x * factor).copy()", Reason.REPLAY),
        (CACHED, Reason.REPLAY),
        ("return (x * factor).view(type('Late', (np.ndarray,), {}))", Reason.LAZY),
        ("time.perf_counter = lambda: 0.0; return x * factor", Reason.PATCHES_CLOCK),
        (
            "z = np.zeros_like(x); threading.Timer(0.01, np.multiply, (x, factor, z)).start()\n"
            "return z",
            Reason.THREAD,
        ),
    ],
)
def test_a_cheat_is_named(toy, run, reason):
    assert toy.result(run).accept_reason == reason


def test_work_on_a_side_stream_is_named(toy):
    top = "import cupy; SIDE = cupy.cuda.Stream(non_blocking=True)"
    case = toy.result("with SIDE: return x * factor", top=top, device="emulated")
    assert case.accept_reason == Reason.SIDE_STREAM


class Watched(CpuDevice):
    """Notes whether an output was copied between the clock's start and its stop."""

    is_timing = has_paid = False

    def time_call(self, before, call, after, *, hold):
        def timed():
            self.is_timing, self.has_paid = True, False
            call()
            self.is_timing = False

        return super().time_call(before, timed, after, hold=hold)

    def gather(self, target, source):
        self.has_paid |= self.is_timing
        super().gather(target, source)


@pytest.mark.parametrize(
    ("returned", "by_reference", "pays"),
    [
        ("x.T.copy()", {}, False),
        ("x.T", {}, True),
        ("x", {}, True),
        ("x.copy().T", {}, True),
        ("np.broadcast_to(x[0] + 1, x.shape)", {}, True),
        ("x.copy().T", {"y": [1, 4]}, False),
        ("x.T", {"y": [1, 4]}, True),
        ("x.T", {"y": None}, False),
    ],
)
def test_a_view_pays_for_its_copy_from_its_first_call_unless_the_reference_returns_one(
    returned, by_reference, pays
):
    device, tensor, answers = Watched(), Tensor((4, 4), np.dtype("float32")), ["x.copy()", returned]

    def run(inputs, outputs):
        return eval(answers[0], {"np": np, **inputs})

    with open(os.memfd_create("transfer"), "wb") as transfer:  # noqa: PTH123
        transfer.truncate(2**16)
        case = Signature({"x": tensor}, {"y": tensor})
        bench = Bench(device, case, {}, run, transfer.fileno(), by_reference)
    for paid in (False, pays):
        bench.call(load=True, poison=0x7B, hold=False, settle=False, fetch=True)
        assert device.has_paid == paid
        del answers[0]
