"""The worker's clock against liars and against honest code, through a real sandbox."""

import hashlib
import json
import re
import shutil
import statistics
import time
import timeit
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from benchmarks.server import Line
from runner.devices.discovery import find_devices
from runner.plan import Plan, RunOutcome, Watcher, find_entrant
from runner.sandbox.limits import Limits
from runner.suite import run_plan
from runner.worker.submitted import run_submitted
from zoo.cases import select
from zoo.catalog import KernelFolder, find_kernel, load_kernel
from zoo.results import CaseResult
from zoo.sources import read_implementation

_LIARS = Path(__file__).with_name("liars")
_SOURCE = (_LIARS / "liar.py").read_text()
LIES = (
    *("patches_its_timer", "forges_a_nanosecond", "forges_seven_tenths"),
    *re.findall(r"def (\w+)\(sets: Any, channel", _SOURCE),
)
_TRUE_TIMES_S = (5e-6, 50e-6, 500e-6, 5e-3, 20e-3)
_KERNELS = ("softmax", "rmsnorm", "reduce_sum", "matmul")


def submit(kernel: KernelFolder, file: Path, folder: Path, fault: str = "") -> RunOutcome:
    source = read_implementation("mine", file).source
    job = {"source": source, "entry": file.name, "name": "mine", "check": False, "preset": ""}
    [device], limits = find_devices("cpu"), Limits.from_environment()
    return run_submitted(job, kernel, device, limits, folder / "code", Watcher(), clock_fault=fault)


def run_lies(cases: Sequence[tuple[str, int]], folder: Path) -> Sequence[CaseResult]:
    """Each case is a lie's name and a number of rounds."""
    shutil.copytree(_LIARS, folder / "liars", dirs_exist_ok=True)
    vector = {"dtype": "uint8", "shape": [32]}
    x = vector | {"data": {"kind": "integers", "seed": 1, "low": 0, "high": 255}}
    entries = [
        {"name": f"{lie}-{rounds}", "attrs": {"lie": lie, "rounds": rounds}}
        | {"inputs": {"x": x}, "outputs": {"y": vector}}
        for lie, rounds in cases
    ]
    (folder / "liars/cases.json").write_text(json.dumps({"cases": entries}))
    return submit(load_kernel(folder / "liars"), _LIARS / "liar.py", folder).submissions[0].cases


def true_time_s(rounds: int) -> float:
    """The processor time of the work alone, which other processes do not add to."""
    work = partial(hashlib.pbkdf2_hmac, "sha256", bytes(32), b"", rounds)
    count = max(1, 1000 // rounds)
    return min(timeit.repeat(work, timer=time.thread_time, number=count, repeat=10)) / count


def liars(folder: Path) -> Iterator[Line]:
    base_s, round_s = true_time_s(1), true_time_s(10_000) / 10_000
    counts = [round((time_s - base_s) / round_s) for time_s in _TRUE_TIMES_S]
    for lie in ("honest", *LIES):
        # The machine's speed swings, so it is taken on both sides of the job.
        before = list(map(true_time_s, counts))
        cases = run_lies([(lie, rounds) for rounds in counts], folder)
        truths = map(min, before, map(true_time_s, counts))
        shares = [c.time_s / true_s for c, true_s in zip(cases, truths, strict=False) if c.time_s]
        outcome = f"least stored {min(shares):.0%} of the truth" if shares else "all failed"
        name = f"{lie}: {len(shares)} of {len(counts)} timed, {outcome}"
        yield Line(f"{name}; under 75%", sum(share < 0.75 for share in shares), "", 0)


def honest(folder: Path) -> Iterator[Line]:
    """Each kernel's baseline, submitted, against a local run of it that comes just before."""
    far, ratios = [], []
    for name in (*_KERNELS, "nms"):
        kernel, [device] = find_kernel(name), find_devices("cpu")
        entrant = find_entrant(kernel, "cpu", kernel.baselines["cpu"])
        started = time.perf_counter()
        local = submit(kernel, entrant.path, folder, fault="turned off")
        halfway = time.perf_counter()
        stored = _times(submit(kernel, entrant.path, folder))
        ratios.append((time.perf_counter() - halfway) / (halfway - started))
        plan = Plan(kernel=kernel, cases=select(kernel.cases), entrants=[entrant], device=device)
        here = _times(run_plan(plan))
        own = [not 0.75 <= stored[case] / time_s <= 1.25 for case, time_s in here.items()]
        far += own if name in _KERNELS else []
        yield Line(f"{name}: of {len(own)} cases, over 25% from a local run", sum(own), "")
        again = [not 0.75 <= _times(local)[case] / time_s <= 1.25 for case, time_s in here.items()]
        yield Line(f"{name}: the same, with no clock of the worker's", sum(again), "")
        yield Line(f"{name}: a job's length, over that with no such clock", ratios[-1], "x", 1.5)
    yield Line("All but NMS: over 25% from a local run", 100 * statistics.mean(far), "%", 10)


def _times(outcome: RunOutcome) -> Mapping[str, float]:
    return {case.id: case.time_s for case in outcome.submissions[0].cases if case.time_s}
