"""`run_benchmarks` with a glob of kernels, or a folder of solutions: one kernel after another."""

import os
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

from runner import stale, tuned
from runner.cli import scoreboard, selection, tables
from runner.cli.command import FAILED, FAULT, FINE, INTERRUPTED, first_given
from runner.cli.journal import Journal, key_of
from runner.cli.progress import counter, stopping_on_signals
from runner.cli.scoreboard import ScoreLine
from runner.console import printable, say
from runner.devices.base import DeviceInfo
from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant
from runner.plan import SUFFIXES, Plan, RunOutcome, Watcher, choose_entrants, renamed
from runner.problem_sets.matching import match_solutions
from runner.suite import run_plans
from runner.upload import delivery
from zoo.cases import CaseDefinition, select
from zoo.catalog import KernelFolder, kernel_paths, load_kernel
from zoo.errors import InputError, some_of
from zoo.paths import program_here
from zoo.results import RunResult

MakePlan = Callable[[KernelFolder, list[CaseDefinition], DeviceInfo, Sequence[Entrant]], Plan]

_ONE_KERNEL_FLAGS = ("baseline", "report", "cases", "profile", "adopt_cases")


def is_wanted(options: Namespace) -> bool:
    return options.kernel is not None and (
        selection.is_glob(options.kernel) or bool(_folders(options))
    )


def _folders(options: Namespace) -> list[str]:
    """One of the kernel's own implementations keeps its name, whatever folders lie here."""
    folders = [text for text in options.implementation or () if Path(text).is_dir()]
    if not folders:
        return []
    kernel = selection.kernels(options.kernel)[0]
    own = {*kernel.implementations("cpu"), *kernel.implementations("cuda")}
    return [text for text in folders if text not in own]


def run(options: Namespace, make_plan: MakePlan) -> int:
    if flag := first_given(options, _ONE_KERNEL_FLAGS):
        raise InputError(f"{flag} is for one kernel, and not for a glob or a folder")
    return _Batch(options, make_plan).run()


def _readable_kernels() -> list[KernelFolder]:
    kernels = []
    for path in kernel_paths().values():
        with suppress(InputError):
            kernels.append(load_kernel(path))
    return kernels


class _Batch:
    def __init__(self, options: Namespace, make_plan: MakePlan) -> None:
        self._options, self._make_plan = options, make_plan
        self._kernels, folders = selection.kernels(options.kernel), _folders(options)
        self._named = [text for text in options.implementation or () if text not in folders]
        for text in self._named:
            if (os.sep in text or Path(text).suffix in SUFFIXES) and not Path(text).exists():
                raise InputError(f"there is no file or folder {text}")
        others = _readable_kernels() if folders else []
        self._matches = [match_solutions(Path(folder), self._kernels, others) for folder in folders]
        for folder, found in zip(folders, self._matches, strict=True):
            if not found.entrants:
                raise InputError(
                    f"no file in {folder} is for one of these kernels; name each after its kernel, "
                    f"as in {self._kernels[0].name}.py, or after its problem's number"
                )
            if found.unmatched:
                names = some_of(list(map(str, found.unmatched)))
                say(f"warning: these are for none of the chosen kernels: {names}")
        files = [str(e.path) for m in self._matches for own in m.entrants.values() for e in own]
        # One C++ file among a hundred in PyTorch must not put them all on the CPU.
        files = files if len({Path(file).suffix for file in files}) == 1 else []
        self._devices = find_devices(options.device, say, [*self._named, *files])
        self._lines: list[ScoreLine] = []
        self._results: list[RunResult] = []
        self._status = FINE

    def run(self) -> int:
        if getattr(self._options, "list", False):
            return self._list()
        self._to, self._journal = delivery.destination(self._options), Journal(self._options)
        self._uploads = self._to.upload and self._to.has_server and bool(self._devices[0].timing)
        # A reference's prints are no results.
        with stopping_on_signals() as cancel, redirect_stdout(sys.stderr):
            for number, kernel in enumerate(self._kernels, start=1):
                if not cancel.is_set():
                    say(f"[{counter(number, len(self._kernels))}] {kernel.name}")
                    self._take(kernel, cancel)
        with stopping_on_signals():
            self._close()
        if cancel.is_set():
            say("Interrupted. The same command goes on from here.")
            return INTERRUPTED
        self._journal.delete()
        return self._status

    def _list(self) -> int:
        rows = [("kernel", "implementation", "file")]
        for kernel in self._kernels:
            entrants = self._entrants(kernel, self._devices[0])
            rows += [(kernel.name, e.name, str(e.path)) for e in entrants] or [
                (kernel.name, "", "")
            ]
        print(printable("\n".join(tables.columns(rows, "<<<"))))
        return FINE

    def _entrants(self, kernel: KernelFolder, device: DeviceInfo) -> list[Entrant]:
        """A folder's solutions take turns with the baseline, which their speed-up is against."""
        if not self._matches:
            return choose_entrants(kernel, device.kind, self._named)
        if not (found := [e for m in self._matches for e in m.entrants.get(kernel.name, ())]):
            return []
        entrants = choose_entrants(kernel, device.kind, self._named) if self._named else []
        baseline = kernel.baselines.get(device.kind, "")
        if (
            path := kernel.implementations(device.kind).get(baseline)
        ) and baseline not in self._named:
            entrants.append(Entrant(baseline, path))
        for entrant in found:
            entrants.append(renamed(entrant, {other.name for other in entrants}))
        return entrants

    def _take(self, kernel: KernelFolder, cancel: threading.Event) -> None:
        options = self._options
        try:
            cases = select(kernel.cases, options.case or (), options.preset)
            plans = [
                self._make_plan(kernel, cases, device, entrants)
                for device in self._devices
                if (entrants := self._entrants(kernel, device))
            ]
            if not options.no_tune:
                plans = tuned.reuse(plans, self._to, say, is_stale=options.stale)
            if not plans:
                self._lines.append(ScoreLine(kernel.name, "", "not attempted"))
            elif (earlier := self._journal.results_of(key := key_of(plans))) is not None:
                say("  done before this run was stopped")
                self._count(kernel, earlier)
            elif options.stale and not (plans := stale.narrow(plans, self._to, say)):
                self._lines.append(ScoreLine(kernel.name, "", "up to date"))
            else:
                watcher = Watcher(on_note=lambda text: say(f"  {text}"), cancel=cancel)
                self._finish(kernel, run_plans(plans, watcher), key)
        except InputError as error:
            say(f"  error: {error}")
            self._lines.append(ScoreLine(kernel.name, "", "error"))
            self._status = FAULT

    def _finish(self, kernel: KernelFolder, outcomes: Sequence[RunOutcome], key: str) -> None:
        results = [run for outcome in outcomes for run in outcome.submissions]
        baseline = kernel.baselines.get(self._devices[0].kind)
        if self._matches and all(run.implementation.name == baseline for run in results):
            # A time of the baseline alone would shift the speed-ups of those it took turns with.
            results = []
        for run in results:
            for line in tables.failures(run, most_lines=3):
                say(f"  {line}")
        to_server = replace(self._to, output=None, preset=None)
        if results and self._uploads and not delivery.deliver(results, to_server, keep=False).ok:
            self._status = FAULT
        if any(outcome.cancelled for outcome in outcomes):
            self._results += results
            return
        self._count(kernel, results)
        for outcome in outcomes:
            self._lines += (ScoreLine(kernel.name, n, "unavailable") for n in outcome.unavailable)
            if outcome.faults:
                self._status = FAULT
                self._lines += [ScoreLine(kernel.name, "", "error")] * (not outcome.unavailable)
        if not any(outcome.faults for outcome in outcomes):
            self._journal.add(key, results)

    def _count(self, kernel: KernelFolder, results: Sequence[RunResult]) -> None:
        self._results += results
        self._lines += scoreboard.score(kernel, results)
        self._status = max(self._status, FINE if all(run.accept for run in results) else FAILED)

    def _close(self) -> None:
        options, device = self._options, self._devices[0]
        try:
            table = scoreboard.render(self._lines, len(self._kernels))
            title = f"{options.kernel} on {device.model.name}"
            stream = sys.stderr if options.output == "-" else sys.stdout
            print(printable("\n".join(["", title, "", *table])), file=stream, flush=True)
        finally:
            to_file = replace(self._to, upload=False)
            if not delivery.deliver(self._results, to_file, keep=not self._uploads).ok:
                self._status = FAULT
        if self._uploads:
            chosen = {
                "device": device.model.name,
                "kernel": options.kernel,
                "preset": options.preset,
            }
            query = urlencode({name: value for name, value in chosen.items() if value})
            with suppress(OSError, InputError), self._to.connect() as (_, public_url):
                say(f"Standings: {public_url}/standings/?{query}")
            if self._to.server is None:
                say(f"To see the pages, run: {program_here()} serve")
