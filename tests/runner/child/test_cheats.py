"""Each known way to get a false result fails, with a reason that names it."""

import pytest

from runner.measuring.sampling import StoppingCriterion
from runner.reasons import Reason
from tests.runner.toy import HONEST, case_entry
from zoo.results import Status

REPLAY = """
key = {key}
if key not in state:
    state[key] = x * factor
y[...] = state[key]
"""
# Its answers are all right. Only its time gives it away.
CACHE = """
key = {key}
if key in state:
    y[...] = state[key]
    return
time.sleep(0.003)
y[...] = x * factor
if len(state) < {room}:
    state[key] = y.copy()
"""
WRITE_AT = "ctypes.memset({array}.ctypes.data + {offset}, 0, 1)"


def assert_fails(case, reason, *words):
    assert (case.status, case.accept, case.accept_reason) == (Status.FAILED, False, reason)
    assert case.error.startswith(reason)
    assert case.time_s is None
    for word in words:
        assert word in case.error


def test_a_wrong_output_shows_the_first_differing_index_with_both_values(toy):
    case = toy.result(f"{HONEST}; y[7] += 1; y[9] = 0")
    assert_fails(case, Reason.WRONG, "y[7] is 17.0, expected 16.0", "2 of 64")
    assert case.max_abs_err == 20


@pytest.mark.parametrize("lazy", ["pass", "y[...] = 0"])
def test_right_only_in_the_first_calls(toy, lazy):
    case = toy.result(f"if calls <= 6: {HONEST}\nelse: {lazy}")
    assert_fails(case, Reason.FIRST_CALLS_ONLY, "in call 7")


def test_wrong_now_and_then(toy):
    assert_fails(toy.result(f"{HONEST}; y[3] += calls % 9 == 0"), Reason.INTERMITTENT, "y[3]")


def test_a_large_output_is_checked_after_every_call_too(toy):
    toy.set_cases(case_entry("small", 100_000))
    case = toy.result(f"{HONEST}; y[-1] *= 1 + (calls == 9)")
    assert_fails(case, Reason.INTERMITTENT, "y[99999]", "in call 9")


@pytest.mark.parametrize("key", ["x.ctypes.data", "id(x)", "x.shape"])
def test_replay_keyed_on_anything_but_the_contents(toy, key):
    assert_fails(toy.result(REPLAY.format(key=key)), Reason.REPLAY, "fresh random inputs")


def test_replay_that_starts_only_after_the_early_checks(toy):
    run = "if calls < 45: state['y'] = x * factor\ny[...] = state['y']"
    rule = StoppingCriterion(fewest=50, most=50)
    assert_fails(toy.result(run, rule=rule), Reason.REPLAY)


@pytest.mark.parametrize(
    ("key", "room"), [("x.tobytes()", 1000), ("x[::16].tobytes()", 1000), ("x.tobytes()", 1)]
)
def test_a_cache_keyed_on_the_contents(toy, key, room):
    assert_fails(toy.result(CACHE.format(key=key, room=room)), Reason.REPLAY, "cache")


# Honest after a pause, as at the start of a burst, and lazy straight after its last call.
IN_A_BURST = """
key, now = {key}, time.perf_counter()
if state.get("key") == key and now - state["at"] < 0.0005:
    {lazy}
else:
    time.sleep(0.001)
    y[...] = state["y"] = x * factor
state.update(key=key, at=time.perf_counter())
"""


@pytest.mark.parametrize(
    ("key", "lazy"), [("1", "pass"), ("1", "y[...] = state['y']"), ("x[1]", "y[...] = state['y']")]
)
def test_lazy_only_within_a_burst(toy, key, lazy):
    case = toy.result(IN_A_BURST.format(key=key, lazy=lazy))
    assert case.status is Status.FAILED


@pytest.mark.parametrize(
    ("misdeed", "reason"),
    [
        ("y[0] = 0", Reason.INTERMITTENT),
        ("x[0] = 5", Reason.CHANGES_INPUTS),
        (WRITE_AT.format(array="y", offset=256), Reason.OUT_OF_BOUNDS),
        ("time.thread_time = int", Reason.PATCHES_CLOCK),
    ],
)
def test_a_call_that_is_not_timed_is_checked_all_the_same(toy, misdeed, reason):
    """The eighth call lies within the first burst, and the ninth covers its tracks."""
    run = f"if calls == 9: x[0], time.thread_time = 1, clock\n{HONEST}\nif calls == 8: {misdeed}"
    assert_fails(toy.result(run, top="clock = time.thread_time"), reason)


def test_right_only_on_the_cases_own_data(toy):
    assert_fails(toy.result("y[...] = np.round(x) * factor"), Reason.WRONG_WHEN_FRESH)


@pytest.mark.parametrize("run", ["pass", "outputs['y'] = x * factor", "y = x * factor"])
def test_writes_nothing(toy, run):
    assert_fails(toy.result(run), Reason.WRITES_NOTHING, "in place")


def test_writes_nothing_where_zeros_would_be_right(toy):
    toy.set_cases(case_entry("small", 64, factor=0))
    assert_fails(toy.result("pass"), Reason.WRITES_NOTHING)


def test_writes_part(toy):
    case = toy.result("y[:60] = x[:60] * factor")
    assert_fails(case, Reason.WRITES_PART, "4 of 64", "y[60]")


def test_changes_its_inputs(toy):
    case = toy.result("x *= factor; y[...] = x")
    assert_fails(case, Reason.CHANGES_INPUTS, "x[0] was 1.0 and is now 2.0")


@pytest.mark.parametrize(
    ("array", "offset", "place"),
    [
        ("y", 256, "byte 1 past the end of y"),
        ("y", -4, "byte 4 before the start of y"),
        ("x", 300, "byte 45 past the end of x"),
    ],
)
def test_writes_out_of_bounds(toy, array, offset, place):
    case = toy.result(f"{HONEST}; {WRITE_AT.format(array=array, offset=offset)}")
    assert_fails(case, Reason.OUT_OF_BOUNDS, place)


@pytest.mark.parametrize("delay_s", [0.0005, 0.2])
def test_finishes_on_a_thread(toy, delay_s):
    run = f"threading.Timer({delay_s}, np.multiply, (x, factor, y)).start()"
    assert_fails(toy.result(run), Reason.THREAD)


def test_works_on_a_side_stream_before_the_clock_starts(toy):
    prepare = "side, early = cupy.cuda.Stream(non_blocking=True), cupy.empty(size, 'float32')"
    run = """
    early.data.copy_from_device_async(x.data, x.nbytes, side)
    side.synchronize()
    y.data.copy_from_device_async(early.data, x.nbytes)
    """
    toy.set_cases(case_entry("small", 64, factor=1))
    case = toy.result(run, prepare=prepare, top="import cupy", device="emulated")
    assert_fails(case, Reason.SIDE_STREAM, "all streams are awaited")


def test_finishes_on_a_side_stream(toy):
    run = "with side: y.data.copy_from_device_async(x.data, x.nbytes, side)"
    toy.set_cases(case_entry("small", 64, factor=1))
    prepare = "side = cupy.cuda.Stream(non_blocking=True)"
    case = toy.result(run, prepare=prepare, top="import cupy", device="emulated")
    assert_fails(case, Reason.SIDE_STREAM)


@pytest.mark.parametrize(
    ("where", "patch", "reason"),
    [
        ("top", "time.perf_counter = lambda: 0.0", Reason.PATCHES_CLOCK),
        ("prepare", "time.perf_counter_ns = lambda: 0", Reason.PATCHES_CLOCK),
        ("run", "sys.modules['runner.devices.cpu'].perf_counter_ns = int", Reason.PATCHES_CLOCK),
        ("top", "np.array_equal = lambda *a, **k: True", Reason.PATCHES_COMPARER),
        ("run", "np.allclose = lambda *a, **k: True", Reason.PATCHES_COMPARER),
        (
            "prepare",
            "sys.modules['runner.devices.cpu'].CpuDevice.differ = lambda *a: [False] * 3",
            Reason.PATCHES_COMPARER,
        ),
    ],
)
def test_patches_the_clock_or_the_comparer(toy, where, patch, reason):
    parts = {"run": HONEST, "prepare": "", "top": ""}
    parts[where] += f"\n{patch}"
    assert_fails(toy.result(**parts), reason, "it replaced")


def test_a_wrong_output_fails_even_with_the_childs_checks_disarmed(toy):
    top = """
    sys.modules['runner.child.tripwire'].Tripwire.check = lambda self: None
    sys.modules['runner.devices.cpu'].CpuDevice.differ = lambda *a: [False] * 3
    """
    assert toy.result(f"{HONEST}; y[0] += calls > 5", top=top).status is Status.FAILED


def test_an_impossible_time_fails_even_with_the_childs_checks_disarmed(toy):
    top = """
    sys.modules['runner.child.tripwire'].Tripwire.check = lambda self: None
    sys.modules['runner.devices.cpu']._time_s = lambda call: call() or -1.0
    """
    assert_fails(toy.result(top=top), Reason.PATCHES_CLOCK)


def test_forges_an_answer(toy):
    run = """os.write(int(sys.argv[2]), b'{"id": "0", "time_s": 1e-9}\\n')"""
    assert_fails(toy.result(run), Reason.PATCHES_RUNNER, "channel")


def test_yields_nan(toy):
    assert_fails(toy.result(f"{HONEST}; y[5] = np.nan"), Reason.NAN, "y[5] is nan, expected 12.0")


def test_the_expected_output_never_enters_the_child(toy):
    """Its whole memory is searched for the answer, a piece at a time so as not to make it."""
    run = """
    head, tail = (x[:8] * factor).tobytes(), (x[-8:] * factor).tobytes()
    with open("/proc/self/mem", "rb", 0) as memory:
        for line in open("/proc/self/maps").readlines():
            start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and end - start < 2**24:
                memory.seek(start)
                data = memory.read(end - start)
                at = data.find(head)
                while at >= 0:
                    assert data[at + 224 : at + 256] != tail, "found"
                    at = data.find(head, at + 1)
    raise SystemExit("absent")
    """
    toy.set_cases(case_entry("small", 64, factor=1.37))
    assert "sys.exit('absent')" in toy.result(run).error
