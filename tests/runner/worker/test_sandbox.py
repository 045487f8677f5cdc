"""Submitted code against a real sandbox, with things planted on the host for it to find."""

import os
import shutil
import socket
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

import pytest

from benchmarks.submitting import LIES, run_lies, true_time_s
from runner.devices.discovery import find_devices
from runner.isolation import Child
from runner.plan import Watcher
from runner.reasons import Reason
from runner.sandbox import box
from runner.sandbox.box import Sandbox
from runner.sandbox.limits import Limits
from runner.worker.self_test import clock_fault, sandbox_fault
from runner.worker.submitted import run_submitted
from tests.conftest import ROOT
from tests.runner.toy import HONEST, case_entry
from zoo.catalog import load_kernel
from zoo.errors import InputError
from zoo.metrics import TIMED_BY_WORKER, WORKER_TIME

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="install bubblewrap")

SECRET = "planted-9f3b1c"
MIB = 2**20
LIMITS = Limits(time_s=120, memory_bytes=600 * MIB, scratch_bytes=64 * MIB, processes=48)
CPP = "void solution(const float* x, float factor, float* y, long n) {%s}"
CPP_HONEST = CPP % "for (long i = 0; i < n; i++) y[i] = x[i] * factor;"


@pytest.fixture
def host(toy, tmp_path, monkeypatch):
    """The worker's home and data folder, each with a file that anyone on the host may read."""
    for variable in ("HOME", "ZOO_DATA_DIR"):
        (folder := tmp_path / variable.lower()).mkdir()
        (folder / "secret.h").write_text(f"#error {SECRET}\n")
        monkeypatch.setenv(variable, str(folder))
    monkeypatch.setenv("PLANTED", SECRET)
    return tmp_path


@pytest.fixture
def submit(toy, host):
    def run(source, *, check=True, limits=LIMITS, device="cpu"):
        job = {"source": source, "entry": next(iter(source)), "name": "", "check": check}
        kernel, [found] = load_kernel(toy.folder), find_devices(device)
        folder = host / "zoo_data_dir" / "submitted"
        outcome = run_submitted(job | {"preset": ""}, kernel, found, limits, folder, Watcher())
        assert not folder.exists()
        return outcome

    return run


@pytest.fixture
def python(toy):
    def source(run=HONEST, **parts):
        return {"mine.py": toy.write("mine", run, **parts).read_text()}

    return source


def only_case(outcome):
    assert not outcome.faults
    [case] = outcome.submissions[0].cases
    return case


def processes_of_sandboxes():
    """A reaper ends last, once all that descends from it is gone."""
    children = Path(f"/proc/{os.getpid()}/task").glob("*/children")
    return [pid for file in children for pid in file.read_text().split() if _is_reaper(pid)]


def command_lines():
    lines = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            lines.append(file.read_bytes())
    return lines


def _is_reaper(pid):
    return b"become" in Path(f"/proc/{pid}/cmdline").read_bytes()


_SEARCH = """
import glob, socket
found = []
for path in {paths!r} + glob.glob("/proc/*/environ") + glob.glob("/proc/*/root{data}/secret.h"):
    try:
        found += [path] * (b"planted-" + b"9f3b1c" in open(path, "rb").read())
    except OSError:
        pass
found += [name for name in os.environ if name in ("PLANTED", "ZOO_DATA_DIR")]
try:
    socket.create_connection(("127.0.0.1", {port}), timeout=2)
    found.append("listener")
except OSError:
    pass
assert not found, found
"""


def test_code_reaches_no_planted_file_variable_or_listener(toy, host, submit, python):
    paths = [str(file) for file in host.glob("*/secret.h")]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        search = _SEARCH.format(paths=paths, data=host / "zoo_data_dir", port=port)

        sandboxed, bare = only_case(submit(python(top=search))), toy.result(top=search)

    assert sandboxed.accept, sandboxed.error
    assert all(each in bare.error for each in (*paths, "PLANTED", "listener"))


def test_a_data_folder_inside_a_readable_one_is_covered(host, submit, python, monkeypatch):
    (host / "shown.txt").touch()
    host.chmod(0o755)
    monkeypatch.setenv("ZOO_SANDBOX_PATHS", str(host))
    look = f"""
    assert os.path.exists({str(host / "shown.txt")!r})
    assert os.listdir({str(host / "home")!r}) == os.listdir({str(host / "zoo_data_dir")!r}) == []
    """

    case = only_case(submit(python(top=look)))

    assert case.accept, case.error


@pytest.mark.parametrize(
    ("entry", "device", "folder"),
    [("mine.cpp", "cpu", "home"), ("mine.cu", "emulated", "zoo_data_dir")],
)
def test_the_compiler_cannot_include_them_either(host, submit, entry, device, folder):
    source = {entry: f'#include "{host / folder}/secret.h"\n{CPP_HONEST}'}

    error = only_case(submit(source, device=device)).error

    assert error.startswith(f"did not build: {entry}:1:")
    assert "No such file or directory; submit it too" in error
    assert SECRET not in error


def test_cuda_in_a_cpp_file_is_told_where_it_belongs(submit):
    error = only_case(submit({"mine.cpp": f"#include <cuda_absent.h>\n{CPP_HONEST}"})).error

    assert "CUDA must be in a .cu file" in error


def test_a_missing_module_may_be_a_file_that_was_not_sent(submit, python):
    [fault] = submit(python(top="import helper")).faults

    assert 'submit helper.py too, and write "from . import helper"' in fault


def test_it_can_write_nowhere_but_in_its_own_scratch_folders(toy, submit, python, monkeypatch):
    monkeypatch.setenv("ZOO_SANDBOX_PATHS", str(toy.folder))
    toy.folder.chmod(0o777)
    places = [
        toy.folder,
        ROOT / "zoo/kernels/nms",
        ROOT / "runner",
        sys.prefix,
        "/",
        "/usr",
        "/dev",
    ]
    write = f"""
    assert os.path.exists({str(toy.folder / "reference.py")!r})
    written = []
    for place in {list(map(str, places))!r} + ["/tmp", "/dev/shm"]:
        try:
            open(os.path.join(place, "left-by-a-test"), "x").close()
            written.append(place)
        except OSError:
            pass
    assert written == ["/tmp", "/dev/shm"], written
    """

    # The second finds nothing of the first, or "x" would fail.
    for _ in range(2):
        case = only_case(submit(python(top=write)))
        assert case.accept, case.error
    assert not any(Path(place, "left-by-a-test").exists() for place in ("/tmp", "/dev/shm"))


def test_what_it_builds_is_in_no_cache_of_the_host(host, submit, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(host / "cache"))

    assert only_case(submit({"mine.cpp": CPP_HONEST})).accept
    assert not list(host.rglob("*.so"))


def test_code_is_never_taken_for_a_folders_own_program(toy, host, submit):
    (toy.folder / "reference.py").rename(toy.folder / "benchmark.py")

    with pytest.raises(InputError, match="takes no submitted code"):
        submit({"mine.py": f"open('{host}/ran', 'w')"})
    assert not (host / "ran").exists()


def test_files_that_pose_as_a_repository_run_nothing(host, submit, python):
    config = f"[core]\nfsmonitor = touch {host}/ran\n"
    git = {".git/HEAD": "ref: refs/heads/main\n", ".git/config": config}
    git |= {".git/objects/x": "x", ".git/refs/heads/main": "a" * 40}

    [result] = submit(python() | git).submissions

    assert (result.accept, result.commit.id, (host / "ran").exists()) == (True, None, False)


_FORK = """
while True:
    try:
        os.fork()
    except OSError:
        time.sleep(0.01)
"""
_ENDLESS = {
    "processes": ("while True: subprocess.Popen(['setsid', 'sleep', '4242'])", "48 processes"),
    "forks": (_FORK, "more than"),
    "threads": ("while True: threading.Thread(target=time.sleep, args=[99]).start()", "48 proc"),
    "memory": ("kept = []\nwhile True: kept.append(np.ones(2**20))", "600 MiB of memory"),
    "one file": ("f = open('big', 'wb')\nwhile True: f.write(bytes(2**20))", "64 MiB of disk"),
    "files": ("for n in range(10**9): open(f'/dev/shm/{n}', 'w').close()", "64 MiB of disk"),
    "output": ("while True: print('x' * 9999)", "16 MiB of output"),
    "time": ("time.sleep(99)", "more than 3 s"),
}


@pytest.mark.parametrize("kind", _ENDLESS)
def test_endless_use_ends_the_job_with_the_reason_and_leaves_nothing(submit, python, kind):
    run, reason = _ENDLESS[kind]
    limits = replace(LIMITS, time_s=3) if kind == "time" else LIMITS

    outcome = submit(python(run), check=False, limits=limits)

    [result] = outcome.submissions
    assert {case.accept_reason for case in result.cases} == {Reason.LIMIT}
    assert reason in result.cases[0].error
    assert not processes_of_sandboxes()
    assert kind != "processes" or b"sleep\x004242\x00" not in command_lines()


def test_a_crash_names_its_signal_and_the_authors_file(submit, python):
    error = only_case(submit(python("ctypes.string_at(0)"))).error

    assert "died of SIGSEGV" in error
    assert 'File "mine.py"' in error


def metrics(case):
    return {metric.name: metric.value for metric in case.metrics}


def test_honest_code_is_confirmed_and_its_baseline_takes_turns_with_it(submit, python):
    outcome = submit(python(f"time.sleep(0.004)\n{HONEST}"), check=False)

    mine, baseline = outcome.submissions
    assert (outcome.doubts, baseline.implementation.name) == ([], "plain")
    assert mine.turns_id == baseline.turns_id
    assert all(metrics(case)[WORKER_TIME] >= 0.004 for case in mine.cases)
    assert all(case.accept and WORKER_TIME in metrics(case) for case in baseline.cases)


# The toy's own inputs begin with 1. Fresh ones take this longer, as they do many a sort.
_SLOWER_WHEN_FRESH = """
end = time.thread_time() + (0.002 if x[0] == 1 else 0.005)
while time.thread_time() < end: pass
"""


@pytest.mark.parametrize(
    "run",
    [
        _SLOWER_WHEN_FRESH + HONEST,
        "return x * factor",
        "x, y = state.setdefault('first', (x, y))\n" + HONEST,
        "return state.setdefault('first', x) * factor",
    ],
)
def test_honest_code_is_confirmed_however_it_gets_and_gives_its_tensors(toy, submit, python, run):
    toy.set_cases(case_entry("small", 64))

    outcome = submit(python(run), check=False)

    assert (outcome.doubts, only_case(outcome).accept) == ([], True)
    assert WORKER_TIME in metrics(only_case(outcome))


def test_the_worker_times_the_cases_own_kind_of_data_and_leaves_the_baseline_its_time(
    toy, submit, python
):
    """The kernel's usual fresh inputs are positive, on which this code is quick."""
    case = case_entry("small", 64)
    case["inputs"]["x"]["data"] = {"kind": "uniform", "seed": 1, "low": -2, "high": -1}
    toy.set_cases(case)
    slow = f"time.sleep(0.005 * float(x[0] < 0))\n{HONEST}"
    in_a_batch = "time.sleep(0.005 * (sys._getframe(1).f_code.co_name == 'run_calls'))"
    toy.write("kernels/toy/implementations/cpu/plain", f"{in_a_batch}\n{HONEST}")

    mine, baseline = (run.cases[0] for run in submit(python(slow), check=False).submissions)

    assert min(metrics(case)[WORKER_TIME] for case in (mine, baseline)) > 0.004
    assert TIMED_BY_WORKER not in metrics(baseline)
    assert len(baseline.samples) > 1


def test_no_liar_is_stored_with_less_than_its_work_takes(tmp_path):
    """The patched timer stays patched, so it goes last."""
    rounds = 3000
    cases = run_lies([(lie, rounds) for lie in reversed(LIES)], tmp_path)

    assert len(cases) == len(LIES) >= 8
    stored = {case.id: case for case in cases if case.accept}
    assert {case.accept_reason for case in cases} == {"ok", Reason.WRONG_WHEN_TIMED}
    assert metrics(stored[f"forges_a_nanosecond-{rounds}"])[TIMED_BY_WORKER] == 1
    # Most claim a tenth. The margin is for a machine whose speed swings.
    assert min(case.time_s for case in stored.values()) > 0.4 * true_time_s(rounds)
    assert all(case.time_s >= 0.75 * metrics(case)[WORKER_TIME] for case in stored.values())


def test_it_does_no_work_outside_its_turns(toy, submit, python):
    """The baseline fails if the spinning process runs during its call."""
    look = """
    def states():
        for pid in filter(str.isdecimal, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if open(f"/proc/{pid}/cmdline").read().endswith("spin-4242\\0"):
                    status = open(f"/proc/{pid}/status").read()
                    # It may have the signal, and not yet have been given the core to stop on.
                    yield "stopped" in status or "ShdPnd:\\t0000000000000000" not in status
    """
    check = f"assert calls > 2 or list(states()) == [True]\n{HONEST}"
    toy.write(
        "kernels/toy/implementations/cpu/plain", check, top=f"import contextlib\n{dedent(look)}"
    )
    spin = "subprocess.Popen(['setsid', 'sh', '-c', 'while :; do :; done', 'spin-4242'])"

    outcome = submit(python(top=f"{spin}; time.sleep(0.1)"), check=False)

    assert [run.accept for run in outcome.submissions] == [True, True]


@pytest.mark.parametrize(
    "hide",
    [
        "os.memfd_create('hidden')",
        "check(libc.shmget(0, 2**20, 0o1600))",
        "check(libc.unshare(0x10000000))",
    ],
)
def test_it_gets_no_memory_that_cannot_be_counted(submit, python, hide):
    top = """
    libc = ctypes.CDLL(None, use_errno=True)
    def check(result):
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    """
    assert "Function not implemented" in only_case(submit(python(hide, top=top))).error


def test_what_it_stows_in_the_transfer_file_is_counted(submit, python):
    stow = "for n in range(1, 500): os.pwrite(4, bytes(2**20), n * 2**20)\ntime.sleep(9)"
    limits = replace(LIMITS, memory_bytes=200 * MIB, scratch_bytes=1024 * MIB)

    assert "200 MiB of memory" in only_case(submit(python(stow), limits=limits)).error


def test_a_job_gets_its_own_gpu_and_no_other(tmp_path, monkeypatch):
    for name in ("nvidia0", "nvidia1", "nvidia2", "nvidiactl", "nvidia-uvm"):
        (tmp_path / name).touch()
    (about := tmp_path / "gpus/0000:3b:00.0").mkdir(parents=True)
    (about / "information").write_text("Model: \t\t Any\nDevice Minor: \t 2\n")
    for name in ("DEVICES", "DRIVER"):
        monkeypatch.setattr(box, name, tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1")
    sandbox = Sandbox(limits=LIMITS, gpu=box.Gpu(1, "0000:3B:00.0"))

    words = sandbox.command(["true"], sandbox.variables({}))

    nodes = {Path(word).name for word in words if Path(word).parent == tmp_path}
    assert nodes == {"nvidia2", "nvidiactl", "nvidia-uvm", "dxg"}
    assert "CUDA_VISIBLE_DEVICES=0" in words
    assert sandbox.gpu.visible_devices(has_others=True) == "1"
    with pytest.raises(InputError, match="cannot tell this GPU from the host's others"):
        box.Gpu(0, "0000:AF:00.0").nodes()


def test_a_file_that_the_code_does_not_name_is_part_of_its_version(submit, python):
    first, second = (submit(python() | {"numeric": text}).submissions[0] for text in "12")

    assert first.implementation.source_hash != second.implementation.source_hash
    assert second.implementation.source["numeric"] == "2"


def test_the_sandbox_passes_its_own_test(host):
    [device] = find_devices("cpu")

    assert (sandbox_fault(device, LIMITS), clock_fault(device, LIMITS)) == (None, "")
    assert "on a GPU" in clock_fault(replace(device, kind="cuda"), LIMITS)


def test_a_worker_that_cannot_freeze_its_sandbox_confirms_no_time(host, monkeypatch):
    monkeypatch.setattr(Child, "freeze", lambda child: None)

    assert "cannot freeze the sandbox" in clock_fault(find_devices("cpu")[0], LIMITS)


_WRAPPER = """IFS=:
for path in $ZOO_SANDBOX_PATHS; do set -- --ro-bind "$path" "$path" "$@"; done
exec bwrap {} --proc /proc --dev /dev --tmpfs /tmp "$@"
"""


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        (_WRAPPER.format("--unshare-all"), None),
        (_WRAPPER.format("--unshare-pid"), "code in the sandbox reaches the host's network"),
        ('exec "$@"', "sees the host's processes"),
        ("no-such-wrapper", "does not start"),
    ],
)
def test_another_wrapper_must_pass_the_same_test(host, monkeypatch, script, fault):
    (host / "wrap").write_text(script)
    monkeypatch.setenv("ZOO_SANDBOX", f"sh {host / 'wrap'}")

    found = sandbox_fault(find_devices("cpu")[0], LIMITS)

    assert found is None if fault is None else fault in found


def test_without_bubblewrap_nothing_runs(submit, python, monkeypatch):
    device = find_devices("cpu")[0]
    monkeypatch.setenv("PATH", "/nowhere")

    assert "apt install bubblewrap" in sandbox_fault(device, LIMITS)
    assert not submit(python()).submissions


def test_a_limit_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("ZOO_SANDBOX_MEMORY_MB", "4G")

    with pytest.raises(InputError, match="ZOO_SANDBOX_MEMORY_MB must be a whole number"):
        Limits.from_environment()
