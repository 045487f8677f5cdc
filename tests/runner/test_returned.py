"""A `run` that returns its outputs. tests/pytorch has the same for tensors."""

import pytest

from runner.reasons import Reason
from tests.runner.toy import HONEST, case_entry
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
