"""One bad case or implementation costs the others nothing, and no process is left behind."""

import json
import signal
import time
from pathlib import Path

import pytest

from runner.plan import Watcher
from runner.reasons import Reason
from runner.suite import run_plans
from tests.runner.toy import HONEST, case_entry

# A plain process, one in a session of its own with no environment, and a daemon with a child.
START_PROCESSES = """
def start_processes():
    plain = subprocess.Popen(["sleep", "60"])
    apart = subprocess.Popen(["/bin/sleep", "60"], start_new_session=True, env={})
    daemon = "(sleep 60 >&- & echo $!; exec sleep 60 >&-) & echo $!"
    pids = subprocess.check_output(daemon, shell=True, start_new_session=True, text=True)
    open("pids.tmp", "w").write(f"{os.getpid()} {plain.pid} {apart.pid} {pids}")
    os.rename("pids.tmp", "pids")
"""
# On the second case it starts processes, says so, and hangs without ever releasing the GIL.
HANG = f"""
{START_PROCESSES}
if size == 100:
    start_processes()
    ctypes.PyDLL(None).sleep(600)
{HONEST}
"""


def reasons(outcome):
    return {s.implementation.name: [c.accept_reason for c in s.cases] for s in outcome.submissions}


def wait_for(condition, limit_s=60):
    give_up = time.monotonic() + limit_s
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def survivors(pids_file):
    return [pid for pid in pids_file.read_text().split() if Path(f"/proc/{pid}").exists()]


@pytest.mark.parametrize(
    ("crash", "words"),
    [
        ("1 / 0", ["ZeroDivisionError", "bad.py"]),
        ("ctypes.string_at(0)", ["SIGSEGV", "bad.py"]),
        ("sys.exit(0)", ["sys.exit(0)"]),
        ("os._exit(0)", ["exited with status 0"]),
        ("os.kill(os.getpid(), 15)", ["died of SIGTERM"]),
        ("os.kill(os.getpid(), 9)", ["died of SIGKILL"]),
        ("os.fork() and os._exit(3); time.sleep(600)", ["exited with status 3"]),
    ],
)
def test_a_crash_costs_one_case(toy, crash, words):
    bad = toy.write("bad", f"if size == 64 and calls == 7: {crash}\n{HONEST}")
    outcome = toy.measure(bad, toy.write("good"), cases=())
    assert reasons(outcome) == {"bad": [Reason.CRASHED, "ok"], "good": ["ok", "ok"]}
    crashed = outcome.submissions[0]
    assert (crashed.accept, crashed.build_ok, outcome.failed) == (False, True, True)
    for word in words:
        assert word in crashed.cases[0].error


def test_a_hang_costs_one_case_and_none_of_the_others_time(toy, monkeypatch):
    monkeypatch.chdir(toy.root)
    toy.set_cases(case_entry("large", 100), case_entry("small", 64))
    outcome = toy.measure(toy.write("bad", HANG), toy.write("good"), cases=(), timeout_s=2)
    assert reasons(outcome) == {"bad": [Reason.TIMED_OUT, "ok"], "good": ["ok", "ok"]}
    assert survivors(toy.root / "pids") == []


@pytest.mark.parametrize(
    ("then", "reason"),
    [
        ("", "ok"),
        ("ctypes.string_at(0)", Reason.CRASHED),
        ("os.killpg(0, 9)", Reason.CRASHED),
    ],
)
def test_all_that_it_started_is_gone_when_the_run_returns(toy, monkeypatch, then, reason):
    monkeypatch.chdir(toy.root)
    case = toy.result(top=START_PROCESSES, prepare=f"start_processes(); {then}")
    assert (case.accept_reason, survivors(toy.root / "pids")) == (reason, [])


def test_a_daemon_that_ends_early_is_not_taken_for_the_child(toy):
    daemon = """
    pid = subprocess.check_output("(sleep 0.05; exit 3) & echo $!", shell=True)
    while os.path.exists(f"/proc/{int(pid)}"): time.sleep(0.01)
    """
    assert toy.result(prepare=daemon, timeout_s=10).accept_reason == "ok"


def test_an_implementation_reads_nothing_from_stdin(toy):
    assert toy.result(prepare="assert sys.stdin.read() == ''", timeout_s=10).accept_reason == "ok"


def test_endless_printing_is_a_hang_like_any_other(toy):
    assert toy.result("while True: print('x' * 999)", timeout_s=0.3).accept_reason == "timed out"


@pytest.mark.parametrize(
    ("parts", "log"),
    [
        ({"top": "def broken(:"}, "SyntaxError"),
        ({"top": "raise RuntimeError('no such kernel')"}, "no such kernel"),
        ({"top": "TUNABLES = {'TILE': 8}"}, "TUNABLES must"),
        (
            {"prepare": "subprocess.run('c++ -xc++ -c -'.split(), input=b'oops', check=True)"},
            "oops",
        ),
    ],
)
def test_a_failed_build_shows_the_compilers_log(toy, parts, log):
    [submission] = toy.measure(toy.write("bad", **parts), cases=()).submissions
    assert not submission.build_ok
    assert [case.accept_reason for case in submission.cases] == [Reason.BUILD] * 2
    assert log in submission.cases[1].error


def test_cuda_that_does_not_build_shows_the_compilers_log(toy):
    source = 'extern "C" __global__ void k() { undeclared_name(); }'
    case = toy.result(
        f"cupy.RawKernel({source!r}, 'k')((1,), (1,), ())", top="import cupy", device="emulated"
    )
    assert case.accept_reason == Reason.BUILD
    assert "undeclared_name" in case.error


@pytest.mark.parametrize(
    ("prepare", "reason"),
    [
        ("np.empty(2**50)", Reason.OUT_OF_MEMORY),
        ("raise NotImplementedError('only large sizes')", Reason.UNSUPPORTED),
    ],
)
def test_a_case_that_it_cannot_run_is_a_skip(toy, prepare, reason):
    outcome = toy.measure(toy.write("mine", prepare=f"if size == 64: {prepare}"), cases=())
    assert reasons(outcome) == {"mine": [reason, "ok"]}
    skipped = outcome.submissions[0].cases[0]
    assert (skipped.correctness, skipped.accept, outcome.failed) == ("skipped", False, False)


def test_what_does_not_fit_beside_the_others_is_measured_alone(toy):
    flag = str(toy.root / "crowded")
    prepare = f"if not os.path.exists({flag!r}): os.mkdir({flag!r}); raise MemoryError"
    outcome = toy.measure(toy.write("big", prepare=prepare), toy.write("good"))
    assert reasons(outcome) == {"big": ["ok"], "good": ["ok"]}
    names = [{metric.name for metric in s.cases[0].metrics} for s in outcome.submissions]
    assert ["measured_alone" in each for each in names] == [True, False]


def test_a_case_that_the_kernel_refuses_costs_no_other(toy):
    toy.set_cases(case_entry("odd", 8, factor=13), case_entry("small", 64))
    outcome = toy.measure(toy.write("mine"), cases=())
    assert [case.id for case in outcome.submissions[0].cases] == ["small"]
    assert outcome.faults == ['case "odd": inputs.factor is unlucky']


def test_the_token_stays_out_of_the_child(toy, monkeypatch):
    monkeypatch.setenv("ZOO_TOKEN", "secret")
    assert toy.result(prepare="assert 'ZOO_TOKEN' not in os.environ").accept_reason == "ok"


def test_children_are_not_misled_by_the_working_folder(toy, monkeypatch):
    for name in ("runner", "zoo", "numpy"):
        (toy.root / f"{name}.py").write_text("raise SystemExit('shadowed')")
    monkeypatch.chdir(toy.root)
    assert reasons(toy.measure(toy.write("numpy"))) == {"numpy": ["ok"]}


def test_plans_for_several_devices_run_at_once(toy):
    meet = "open(__file__ + '.here', 'w').close()\nwhile not os.path.exists('{}'): time.sleep(0.01)"
    paths = [
        toy.write(own, prepare=meet.format(toy.root / f"{other}.py.here"))
        for own, other in ("ab", "ba")
    ]
    outcomes = run_plans([toy.plan(path) for path in paths])
    assert list(map(reasons, outcomes)) == [{"a": ["ok"]}, {"b": ["ok"]}]


def test_cancelling_keeps_the_finished_cases(toy):
    watcher = Watcher(on_progress=lambda progress: progress.done and watcher.cancel.set())
    outcome = toy.measure(toy.write("mine"), cases=(), watcher=watcher)
    assert (outcome.cancelled, reasons(outcome)) == (True, {"mine": ["ok"]})


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_what_was_measured_and_leaves_no_process(toy, stop):
    with toy.start("--implementation", toy.write("mine", HANG), "--output", "-") as process:
        wait_for((toy.root / "pids").exists)
        process.send_signal(stop)
        out, err = process.communicate()
    assert (process.returncode, "Traceback" in err) == (130, False)
    assert [case["test_case_id"] for case in json.loads(out)["cases"]] == ["small"]
    assert survivors(toy.root / "pids") == []


def test_children_die_with_a_killed_parent(toy):
    with toy.start("--implementation", toy.write("mine", HANG)) as process:
        wait_for((toy.root / "pids").exists)
        process.kill()
    wait_for(lambda: not survivors(toy.root / "pids"), limit_s=20)
