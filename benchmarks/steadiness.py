"""Whether a time means the same beside others and in any run: python -m benchmarks.steadiness

It measures NMS on the CPU; benchmarks.gpu does the same on a GPU. Exit status: 0 all targets are
met, 1 one is missed, 2 the run broke.
"""

import math
import random
import statistics
import sys
import tempfile
import threading
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from benchmarks.gpu_targets import Target, Verdict, judged, table
from runner.cli.command import FAILED, FINE, status_of
from runner.console import say
from runner.devices.base import DeviceInfo
from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant, ImplementationProcess
from runner.measuring.trial import Trial
from runner.measuring.workload import Workload
from runner.plan import Plan, Watcher, choose_entrants
from runner.reasons import Cancelled
from runner.suite import run_plan
from zoo.cases import CaseDefinition, select
from zoo.catalog import BUNDLED, KernelFolder, load_kernel
from zoo.compare.comparing import compare
from zoo.problems.reference import Reference
from zoo.results import RunResult
from zoo.stats.ties import Score, find_ties, score_noise

SAME_TIME, SHARE_OF_TRIALS = 0.05, 0.9
# Short calls, which suffer most from another process's turn.
CASES = ("small_64_boxes", "nms-1class-2048-boxes", "detector_b2_n500_c3_k20", "scene_n1024_*")
SUBJECTS = {"cpu": "onnxruntime", "cuda": "by_shape"}

_ROUNDS_IN_A_TRIAL, _TURNS_ALONE = 10, 5
_TEN_TIMES = """\
from pathlib import Path

from zoo.problems.loading import load_module

subject = load_module(Path({path!r}))


def prepare(case):
    once = subject.prepare(case)

    def run(inputs, outputs):
        for _ in range(10):
            once(inputs, outputs)

    return run
"""


@dataclass(frozen=True)
class Bench:
    kernel: KernelFolder
    cases: Sequence[CaseDefinition]
    device: DeviceInfo
    subject: Entrant
    # The kernel's other Python implementations, its baseline aside: on a GPU that needs PyTorch.
    others: Sequence[Entrant]
    cancel: threading.Event

    def run(self, *entrants: Entrant, cases: Sequence[CaseDefinition] = ()) -> Sequence[RunResult]:
        plan = Plan(
            kernel=self.kernel, cases=cases or self.cases, entrants=entrants, device=self.device
        )
        outcome = run_plan(plan, Watcher(cancel=self.cancel))
        if outcome.cancelled:
            raise Cancelled
        if outcome.faults or outcome.failed or outcome.unavailable:
            raise OSError(f"nms did not run cleanly: {'; '.join(outcome.faults)}")
        return outcome.submissions


def measure(device: DeviceInfo, cancel: threading.Event, trials: int = 10) -> Iterator[Target]:
    kernel = load_kernel(BUNDLED / "nms")
    entrants = {entrant.name: entrant for entrant in choose_entrants(kernel, device.kind)}
    subject = entrants.pop(SUBJECTS[device.kind])
    entrants.pop(kernel.baselines[device.kind], None)
    others = [entrant for entrant in entrants.values() if entrant.path.suffix == ".py"]
    bench = Bench(kernel, select(kernel.cases, CASES), device, subject, others, cancel)
    if device.exclusive:
        why = "the GPU is in exclusive mode, so nothing takes turns"
        yield Target("a time is the same beside others", why, Verdict.NOT_MEASURED)
    else:
        yield from in_turns(bench, _ROUNDS_IN_A_TRIAL * trials)
        yield agreement(bench)
    yield copies(bench, trials)
    yield from seeded()


def in_turns(bench: Bench, rounds: int) -> list[Target]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        slow = Entrant("ten-times", Path(folder, "ten_times.py"))
        slow.path.write_text(_TEN_TIMES.format(path=str(bench.subject.path)))
        entrants = [bench.subject, slow, slow, *islice(cycle(bench.others), 7)]
        processes = [
            stack.enter_context(
                closing(ImplementationProcess(entrant, bench.device, 600, bench.cancel))
            )
            for entrant in entrants
        ]
        beside_two: list[float] = []
        among_ten: list[float] = []
        for case in bench.cases:
            say(f"in turns: {case.name}")
            workload = Workload(bench.kernel, Reference(bench.kernel), case)
            trials = [Trial(process, workload, {}) for process in processes]
            for trial in trials:
                trial.begin(warm_ups=2)
            for _ in range(rounds):
                beside_two.append(_in_turns_over_alone(trials[:3]))
                among_ten.append(_in_turns_over_alone(trials))
    return [
        same_time("beside two that are 10x slower", beside_two),
        same_time("among ten", among_ten),
    ]


def _in_turns_over_alone(trials: Sequence[Trial]) -> float:
    """The first one's sample after the others' turns, over its sample after turns of its own.

    The two are milliseconds apart. Whole runs would differ more by the machine's drift.
    """
    subject, *others = trials
    for trial in [*random.sample(others, len(others)), *[subject] * _TURNS_ALONE]:
        if trial.failure is None:
            trial.take_turn()
        if trial.failure:
            raise OSError(f"{trial.process.entrant.name} did not run cleanly: {trial.failure}")
    return subject.samples[-_TURNS_ALONE] / subject.samples[-1]


def same_time(where: str, ratios: Sequence[float]) -> Target:
    gaps = [math.log(ratio) for ratio in ratios]
    gap, error = statistics.fmean(gaps), statistics.stdev(gaps) / math.sqrt(len(gaps))
    found = f"{math.exp(gap):.3f}x (standard error {error:.3f}, {len(gaps)} pairs)"
    is_same = math.exp(abs(gap)) <= 1 + SAME_TIME
    return judged(f"{where}, a time is within {SAME_TIME:.0%} of that alone", found, is_same)


def agreement(bench: Bench) -> Target:
    """On every case, between the subject and one other implementation."""
    say("agreement: every case")
    base, new = bench.run(bench.subject, bench.others[-1], cases=bench.kernel.cases)
    noises = [{case.id: case.noise or 0 for case in side.cases} for side in (base, new)]
    gaps = {
        case.id: math.log(case.ratio * case.base / case.new)
        for case in compare([base], [new]).cases
        if case.ratio and case.base and case.new
    }
    close = sum(abs(gap) <= math.hypot(*(n[name] for n in noises)) for name, gap in gaps.items())
    overall, worst = statistics.fmean(gaps.values()), max(map(abs, gaps.values()))
    found = f"{close} of {len(gaps)} cases; {math.exp(overall):.3f}x overall, {worst:.1%} at worst"
    goal = "a comparison's ratio is the quotient of its times, within noise"
    return judged(goal, found, close == len(gaps))


def copies(bench: Bench, trials: int) -> Target:
    """Each trial is a new board, which has only these five runs to learn from."""
    found = []
    for trial in range(trials):
        say(f"copies: {trial + 1} of {trials}")
        scores = [_score(*bench.run(bench.subject)) for _ in range(5)]
        found.append(find_ties(sorted(scores, key=lambda score: score.value)))
    tied = sum(max(ties.ranks) == 1 for ties in found)
    warned = sum(max(ties.ranks) > 1 and ties.is_unsteady for ties in found)
    spread = statistics.median(ties.spread.deviation for ties in found)
    return judged(
        "five copies, run separately, share a rank in 9 of 10 trials, or the board warns",
        f"one rank in {tied} of {trials}, a warning in {warned} more; runs differ by {spread:.1%}",
        tied + warned >= SHARE_OF_TRIALS * trials,
    )


def _score(submission: RunResult) -> Score:
    cases = submission.cases
    return Score(
        value=statistics.geometric_mean(case.time_s or 0 for case in cases),
        noise=score_noise((1 / len(cases), case.noise) for case in cases),
        run=submission.ran_at,
        version=submission.implementation.source_hash,
    )


def seeded(trials: int = 1000) -> list[Target]:
    """Boards of five copies and one that is 5% slower, each run five times with a 1% spread."""
    generator, together, apart = random.Random(0), 0, 0
    for _ in range(trials):
        runs = [
            [generator.gauss(n // 5 * math.log(1.05), 0.01) for _ in range(5)] for n in range(6)
        ]
        scores = [
            Score(
                value=math.exp(statistics.median(logs)),
                noise=0.005,
                run=n,
                run_count=len(logs),
                version=n // 5,
            )
            for n, logs in enumerate(runs)
        ]
        scores.sort(key=lambda score: score.value)
        ranks = dict(zip((s.run for s in scores), find_ties(scores, runs).ranks, strict=True))
        together += all(ranks[n] == 1 for n in range(5))
        apart += all(ranks[5] > ranks[n] for n in range(5))
    goals = {"five copies share a rank": together, "a 5% slowdown shares no rank": apart}
    return [
        judged(f"on seeded runs, {goal}", f"{count} of {trials}", count >= SHARE_OF_TRIALS * trials)
        for goal, count in goals.items()
    ]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one trial, too few to prove much")
    options = parser.parse_args(arguments)
    return status_of(lambda: _run(1 if options.quick else 10))


def _run(trials: int) -> int:
    [device] = find_devices("cpu")
    targets = list(measure(device, threading.Event(), trials))
    print(table(device, targets))
    return FINE if all(target.verdict is Verdict.MET for target in targets) else FAILED


if __name__ == "__main__":
    sys.exit(main())
