"""Measure the GPU targets, and say of each whether it is met: python -m benchmarks.gpu

It needs NumPy and CuPy, and PyTorch with torchvision for the targets that name them. Speed-ups
are geometric means. Exit status: 0 all are met, 1 one is missed, 2 there is no GPU or the run
broke, 3 one could not be measured.
"""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

if not __package__:  # run as a file, in a checkout that is not installed
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from benchmarks import gpu_targets as targets
from benchmarks import steadiness
from benchmarks.gpu_targets import Target, Verdict
from runner.cli.command import FAILED, FAULT, FINE, INCONCLUSIVE, status_of
from runner.cli.progress import showing_progress, stopping_on_signals
from runner.console import say
from runner.devices.base import DeviceInfo
from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant
from runner.measuring.sampling import StoppingCriterion
from runner.plan import Plan, Watcher, choose_entrants
from runner.reasons import Cancelled
from runner.report import terminal
from runner.report.model import reports_of
from runner.suite import run_plan
from runner.upload.delivery import check_writable
from zoo import documents
from zoo.cases import CaseDefinition, Signature, Tensor, select
from zoo.catalog import BUNDLED, KernelFolder, load_kernel
from zoo.results import RunResult

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent / "examples" / "results"
BANDWIDTH_BOUND = ("softmax", "rmsnorm", "reduce_sum", "prefix_sum")
KERNEL_PARTS = ("timer", "nms", *BANDWIDTH_BOUND, "topk", "matmul")
PARTS = (*KERNEL_PARTS, "steadiness")
SPINS_S = (10e-6, 100e-6, 1e-3)
# The words that one block of gpu_copy/read.cu takes.
READ_TILE = 8192
PICKER, TWIN = "by_shape", "by_shape-again"
# Ninety cases of four implementations each have to fit in the run as well.
CATALOGUE_RULE = StoppingCriterion(budget_s=0.1)


@dataclass
class Benchmark:
    device: DeviceInfo
    watcher: Watcher
    # Where the documents and the table of targets are saved.
    folder: Path | None = None
    report_file: Path | None = None
    targets: list[Target] = field(default_factory=list)
    # Those of the bundled implementations, one each.
    results: list[RunResult] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    # By part.
    took_s: dict[str, float] = field(default_factory=dict)

    def judged(self) -> list[Target]:
        """The targets of the parts so far, and those that they share."""
        shared = [targets.correctness(self.results)] if self.results else []
        if self.took_s.keys() >= set(KERNEL_PARTS):
            took_s = sum(self.took_s[part] for part in KERNEL_PARTS)
            shared.append(targets.duration("measuring all kernels", took_s, targets.WHOLE_RUN_S))
        return [*self.targets, *shared]

    def measure(self, part: str) -> None:
        """It saves at once, since a borrowed GPU may be gone before the next part ends."""
        started, saved = time.monotonic(), len(self.results)
        if part == "timer":
            self._timer()
        elif part == "steadiness":
            for target in steadiness.measure(self.device, self.watcher.cancel):
                self.targets.append(target)
                self._save_report()
        elif part == "nms":
            self._nms(load_kernel(BUNDLED / part))
        else:
            self._catalogue(load_kernel(BUNDLED / part))
        self.took_s[part] = time.monotonic() - started
        if self.folder and (runs := self.results[saved:]):
            # One file for each kernel and device model, which a later run there replaces.
            model = "".join(c if c.isalnum() else "-" for c in self.device.model.name.lower())
            path = self.folder / f"{part}-{model}.jsonl"
            path.write_text("".join(documents.dumps(run) + "\n" for run in runs), "utf-8")
            say(f"Wrote {path}")
        self._save_report()

    def _save_report(self) -> None:
        if self.report_file:
            self.report_file.write_text(f"{report(self.device, self.judged())}\n", "utf-8")

    def _timer(self) -> None:
        spins = [copy_case(f"spin-{s * 1e6:.0f}us", 1, duration_s=s) for s in SPINS_S]
        own, default = self._yardsticks(spins, "spin", "spin_default_stream")
        self.targets += targets.timer(own, spins)
        self.targets.append(targets.default_stream(default, own, spins[0].name))

    def _nms(self, kernel: KernelFolder) -> None:
        entrants = choose_entrants(kernel, "cuda")
        picker = next(entrant for entrant in entrants if entrant.name == PICKER)
        started = time.monotonic()
        ran = self._run(kernel, kernel.cases, [*entrants, Entrant(TWIN, picker.path)])
        each_s = (time.monotonic() - started) / max(len(ran), 1)
        twin = ran.pop(TWIN, None)
        self.results += ran.values()
        baseline = ran.pop(kernel.baselines["cuda"], None)
        self.targets += targets.nms_speed(list(ran.values()), baseline, kernel.cases)
        self.targets.append(targets.twins(ran.get(PICKER), twin, _names(kernel.cases)))

        # Alone, an implementation has nobody to share the reference's time with.
        started = time.monotonic()
        self._run(kernel, kernel.cases, [picker], show=False)
        slower_s = max(each_s, time.monotonic() - started)
        self.targets.append(targets.duration("an nms implementation", slower_s, targets.SUITE_S))

    def _catalogue(self, kernel: KernelFolder) -> None:
        ran = self._run(kernel, kernel.cases, choose_entrants(kernel, "cuda"), CATALOGUE_RULE)
        self.results += ran.values()
        tuned = ran.get("tuned")
        if kernel.name == "topk":
            # Elsewhere ties force a stable sort, so the baseline is not the bare torch.topk.
            distinct = select(kernel.cases, preset="distinct")
            self.targets.append(targets.topk(tuned, ran.get("torch"), _names(distinct)))
        elif kernel.name == "matmul":
            self.targets.append(
                targets.matmul(tuned, ran.get("cupy"), _names(select(kernel.cases)))
            )
        else:
            large = select(kernel.cases, preset="large")
            moved = {targets.copy_name(case): case.bytes_per_call or 0 for case in large}
            if kernel.name == "reduce_sum":
                reads = [read_case(name, round(size / 16) * 4) for name, size in moved.items()]
                bound, [yardstick] = "read-only stream", self._yardsticks(reads, "read")
            else:
                copies = [copy_case(name, round(size / 8)) for name, size in moved.items()]
                bound, [yardstick] = "copy", self._yardsticks(copies, "memcpy")
            self.targets.append(targets.bandwidth(kernel.name, tuned, yardstick, large, bound))

    def _yardsticks(self, cases: Sequence[CaseDefinition], *names: str) -> list[RunResult | None]:
        kernel = load_kernel(HERE / "gpu_copy")
        entrants = [Entrant(name, kernel.path / f"{name}.py", required=True) for name in names]
        return list(map(self._run(kernel, cases, entrants).get, names))

    def _run(
        self,
        kernel: KernelFolder,
        cases: Sequence[CaseDefinition],
        entrants: Sequence[Entrant],
        rule: StoppingCriterion | None = None,
        show: bool = True,
    ) -> dict[str, RunResult]:
        say(f"{kernel.name}: {', '.join(entrant.name for entrant in entrants)}")
        rule = rule or StoppingCriterion()
        # No document of a yardstick is kept.
        is_kept = kernel.path.is_relative_to(BUNDLED)
        plan = Plan(
            kernel=kernel,
            cases=cases,
            entrants=entrants,
            device=self.device,
            rule=rule,
            ceilings=is_kept,
            resources=is_kept,
        )
        outcome = run_plan(plan, self.watcher)
        if outcome.cancelled:
            raise Cancelled
        self.faults += outcome.faults
        if show and outcome.submissions:
            table = terminal.one_kernel(reports_of(kernel, outcome), None)
            print(f"\n== {kernel.title} ==\n{table}", flush=True)
        return {submission.implementation.name: submission for submission in outcome.submissions}


def copy_case(name: str, words: int, **attrs: float) -> CaseDefinition:
    """A copy of four-byte words, so each moves eight bytes: four read and four written."""
    tensor = Tensor((words,), np.dtype(np.int32))
    return CaseDefinition(
        name=name,
        signature=Signature({"x": tensor}, {"y": tensor}, attrs),
        data={"x": {"kind": "cycle", "values": [1, 2, 3]}},
        bytes_per_call=2 * tensor.nbytes,
    )


def read_case(name: str, words: int) -> CaseDefinition:
    """Of a multiple of four words, which are read once."""
    x, y = (Tensor((size,), np.dtype(np.int32)) for size in (words, -(-words // READ_TILE)))
    return CaseDefinition(
        name=name,
        signature=Signature({"x": x}, {"y": y}, {"xor_tile": READ_TILE}),
        data={"x": {"kind": "cycle", "values": [1, 2, 4, 8, 16]}},
        bytes_per_call=x.nbytes,
    )


def report(device: DeviceInfo, judged: Sequence[Target]) -> str:
    software = ", ".join(f"{name} {value}" for name, value in device.environment.items())
    busy = [f"The GPU was busy, so do not publish these: {device.busy}"] if device.busy else []
    return "\n".join([targets.table(device, judged), software, *busy])


def exit_status(judged: Sequence[Target]) -> int:
    verdicts = {target.verdict for target in judged}
    if Verdict.MISSED in verdicts:
        return FAILED
    return INCONCLUSIVE if Verdict.NOT_MEASURED in verdicts else FINE


def _names(cases: Sequence[CaseDefinition]) -> list[str]:
    return [case.name for case in cases]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--gpu", metavar="N", type=int, default=0, help="which GPU (default: 0)")
    add("--only", action="append", choices=PARTS, help="one part alone; repeatable")
    add("--skip", action="append", choices=PARTS, default=[], help="all parts but this; repeatable")
    add(
        "--write",
        metavar="DIR",
        type=Path,
        nargs="?",
        const=EXAMPLES,
        help="write the result documents (default: examples/results, which make demo loads)",
    )
    add("--report", metavar="FILE", type=Path, help="write the table of targets here too")
    options = parser.parse_args(arguments)
    return status_of(lambda: _run(options))


def _run(options: Namespace) -> int:
    [device] = find_devices(f"cuda:{options.gpu}")
    if options.write:
        options.write.mkdir(parents=True, exist_ok=True)
    if options.report:
        check_writable(options.report)
    with stopping_on_signals() as cancel, showing_progress(cancel) as watcher:
        benchmark = Benchmark(device, watcher, options.write, options.report)
        for part in dict.fromkeys(options.only or (p for p in PARTS if p not in options.skip)):
            benchmark.measure(part)
    judged = benchmark.judged()
    print(f"\n{report(device, judged)}")
    return FAULT if benchmark.faults else exit_status(judged)


if __name__ == "__main__":
    sys.exit(main())
