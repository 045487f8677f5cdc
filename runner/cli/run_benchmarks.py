"""Check a kernel's implementations against its reference, time them, and upload the results."""

import json
import os
import sys
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import closing, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

from runner import gating, stale, tuning
from runner.cli import listing, profiling, selection, stopping
from runner.cli.command import (
    FAILED,
    FAULT,
    FINE,
    INTERRUPTED,
    add_bisect,
    add_verbose,
    first_given,
)
from runner.cli.journal import Journal
from runner.cli.planning import Planner, with_git_baseline
from runner.cli.progress import counter, device_label, showing_progress, stopping_on_signals
from runner.console import say, show
from runner.measuring.process import Entrant
from runner.measuring.warm import WarmPool
from runner.plan import Plan, RunOutcome, Watcher
from runner.remote.ssh import SshHost
from runner.report import terminal
from runner.report.files import add_report, check_report_file, publish
from runner.report.model import Report, reports_of
from runner.suite import run_plans
from runner.upload import delivery
from zoo.catalog import KernelFolder
from zoo.errors import InputError, excerpt
from zoo.results import RunResult

_LARGE_FOR_EMULATOR = 2**22


def add_arguments(parser: ArgumentParser) -> None:
    selection.add_arguments(parser, needs_kernel=False)
    # So that a given one can overrule a kernel.toml's.
    parser.set_defaults(timeout=None)
    selection.add_build_timeout(parser)
    add = parser.add_argument
    add(
        "--implementation",
        metavar="NAME|FILE|DIR",
        action="append",
        help="the kernel's own, a .cu, .cpp, .py or .json file, or a folder of them; repeatable",
    )
    add(
        "--device",
        metavar="auto|cpu|cuda|cuda:N|emulated",
        default="auto",
        help="auto is the first GPU, else the CPU (the emulator for a .cu file); cuda is all GPUs",
    )
    add("--ssh", metavar="HOST", help="measure there, and upload from here")
    add(
        "--ssh-python",
        metavar="COMMAND",
        default=os.environ.get("ZOO_SSH_PYTHON") or "python3",
        help="what starts Python on that host (default: ZOO_SSH_PYTHON, or python3)",
    )
    add(
        "--baseline",
        metavar="NAME|FILE|git:REF",
        help="compare with an implementation, its own file at that commit, or a file of results",
    )
    add_report(parser)
    add("--stale", action="store_true", help="run only what the board lacks")
    tune = parser.add_mutually_exclusive_group().add_argument
    tune("--tune", action="store_true", help="sweep TUNABLES, and measure the best for each case")
    tune("--no-tune", action="store_true", help="use the defaults, and not values tuned earlier")
    add("--list", action="store_true", help="list what would run, or the kernels; run nothing")
    add_verbose(parser)
    add(
        "--json",
        action="store_true",
        help="print a short report of each implementation, a line each",
    )
    add(
        "--fail-fast", action="store_true", help="stop each implementation at its first failed case"
    )
    add("--profile", action="store_true", help="make one warmed call of each case, for ncu or nsys")
    add_bisect(parser)
    stopping.add_arguments(parser)
    delivery.add_arguments(parser)


def run(options: Namespace) -> int:
    if options.json and (flag := first_given(options, ("list", "profile"))):
        raise InputError(f"{flag} makes no reports, so it cannot be used with --json")
    if options.kernel is None:
        if not options.list:
            raise InputError("--kernel is required; --list shows the kernels")
        return listing.show_kernels()
    if options.ssh is None:
        return _run(options, Planner(options))
    if options.profile:
        raise InputError("--profile is for a profiler on this machine, so it has no --ssh")
    with SshHost(options.ssh, options.ssh_python) as host:
        status = _run(options, Planner(options, say, host))
    return FAULT if host.cut else status


def _run(options: Namespace, planner: Planner) -> int:
    if options.list and (planner.is_many or not options.stale):
        return listing.show_choice(planner, options)
    if options.profile:
        return profiling.run(planner, options)
    _check_flags(options)
    batch = _Batch(options, planner)
    if options.list:
        return listing.show_plans(batch.narrowed(batch.plans(planner.kernels[0])))
    return batch.run()


def _check_flags(options: Namespace) -> None:
    if options.report and options.baseline is None:
        raise InputError("--report writes a comparison, so it needs --baseline")
    if options.stale and options.baseline is not None:
        raise InputError("--baseline compares every case, so it cannot be used with --stale")
    if options.adopt_cases and (flag := first_given(options, ("stale", "fail_fast"))):
        raise InputError(f"{flag} leaves cases out, and --adopt-cases would retire them; give one")
    if options.json and options.output == "-":
        raise InputError("--json and --output - would share stdout; give --output a file")
    for path in options.report:
        check_report_file(path)


class _Batch:
    """One kernel after another.

    A glob or a folder may take hours. So each of its kernels is uploaded and journalled as it ends,
    and one that cannot run does not stop the rest.
    """

    def __init__(self, options: Namespace, planner: Planner) -> None:
        self._options, self._planner, self._is_many = options, planner, planner.is_many
        self._to = replace(delivery.destination(options), preset=options.preset or "")
        has_board = self._to.upload and self._to.has_server and bool(planner.devices[0].timing)
        self._uploads_each = self._is_many and has_board
        self._journal = Journal(options) if self._is_many else None
        self._cancel = threading.Event()
        self._outcomes: list[RunOutcome] = []
        self._reports: list[Report] = []
        self._stdout, self._has_fault = sys.stdout, False
        # No case comes twice.
        self._warm = WarmPool(kept_bytes=0)

    def run(self) -> int:
        kernels = self._planner.kernels
        # A reference's prints are no results.
        with (
            stopping_on_signals() as self._cancel,
            redirect_stdout(sys.stderr),
            closing(self._warm),
        ):
            for number, kernel in enumerate(kernels, start=1):
                if self._cancel.is_set():
                    break
                if self._is_many:
                    say(f"[{counter(number, len(kernels))}] {kernel.name}")
                try:
                    self._take(kernel)
                except InputError as error:
                    blank = Report(kernel=kernel.name, gap=str(error))
                    named = [
                        replace(blank, implementation=Path(t).stem) for t in self._planner.named
                    ]
                    self._print(named or [blank])
                    if not (self._is_many or self._cancel.is_set()):
                        raise
                    self._note(f"error: {error}")
                    self._reports.append(blank)
                    self._has_fault = True
        results = _results(self._outcomes)
        # The results are saved despite one signal, or a reader of the tables that has gone.
        with stopping_on_signals():
            try:
                self._show(results)
            finally:
                self._deliver(results)
        if self._cancel.is_set():
            kept = " The cases that were finished are kept." * bool(results)
            say(
                "Interrupted." + (" The same command goes on from here." if self._journal else kept)
            )
            return INTERRUPTED
        if self._journal:
            self._journal.delete()
        return FAULT if self._has_fault else _exit_status(self._outcomes)

    def plans(self, kernel: KernelFolder) -> list[Plan]:
        plans, watcher = self._planner.plans(kernel), self._watcher
        if self._options.no_tune:
            return plans
        return tuning.reuse(plans, self._to, watcher, is_stale=self._options.stale)

    def narrowed(self, plans: list[Plan]) -> list[Plan]:
        return stale.narrow(plans, self._to, self._watcher) if self._options.stale else plans

    @property
    def _watcher(self) -> Watcher:
        return Watcher(on_note=self._note, cancel=self._cancel)

    def _note(self, text: str) -> None:
        say("  " * self._is_many + text)

    def _take(self, kernel: KernelFolder) -> None:
        if not (plans := self.plans(kernel)):
            self._reports.append(Report(kernel=kernel.name, remark="not attempted"))
            self._count(kernel, [])
        elif self._journal and (earlier := self._journal.begin(plans)) is not None:
            self._note("done before this run was stopped")
            self._count(kernel, [RunOutcome(device=plans[0].device, submissions=earlier)])
        elif not (plans := self.narrowed(plans)):
            self._reports.append(Report(kernel=kernel.name, remark="up to date"))
            self._count(kernel, [])
        elif self._cancel.is_set():
            self._count(kernel, [replace(plan.not_begun(), cancelled=True) for plan in plans])
        else:
            outcomes = self._measure(plans)
            self._count(kernel, outcomes)
            if self._journal:
                self._finish(kernel, outcomes, self._journal)

    def _measure(self, plans: Sequence[Plan]) -> list[RunOutcome]:
        if not self._is_many:
            with with_git_baseline(plans, self._options.baseline) as plans:
                for plan in plans:
                    _announce(plan)
                with showing_progress(self._cancel) as watcher:
                    return run_plans(plans, watcher)
        if len(plans) == 1 and not plans[0].host:
            plans = [replace(plans[0], warm=self._warm)]
        outcomes = run_plans(plans, self._watcher)
        baseline = plans[0].kernel.baselines.get(plans[0].device.kind)
        names = {run.implementation.name for run in _results(outcomes)}
        if self._planner.solutions and names == {baseline}:
            # A time of the baseline alone would shift the speed-ups of those it took turns with.
            return [replace(outcome, submissions=()) for outcome in outcomes]
        return outcomes

    def _count(self, kernel: KernelFolder, outcomes: Sequence[RunOutcome]) -> None:
        self._outcomes += outcomes
        planner, placed = self._planner, []
        for place, why in planner.refused.items():
            self._note(f"error: {why}")
            self._has_fault, name = True, Path(planner.named[place]).stem
            placed.append((place, Report(kernel=kernel.name, implementation=name, gap=why)))
        for outcome in outcomes:
            if outcome.cancelled:
                self._cancel.set()
            is_asked_for = self._options.baseline is not None
            unasked = None if is_asked_for else outcome.baseline_name
            if self._options.json or not outcome.cancelled:
                for report in reports_of(kernel, outcome):
                    if (name := report.implementation) != unasked:
                        key = outcome.device.kind, name
                        placed.append((planner.places.get(key, len(planner.named)), report))
        reports = [report for _, report in sorted(placed, key=lambda pair: pair[0])]
        self._reports += reports
        self._print(reports)

    def _print(self, reports: Sequence[Report]) -> None:
        for report in reports if self._options.json else ():
            if report.implementation or report.gap:
                # The results are saved though their reader has gone.
                with suppress(OSError):
                    show(json.dumps(report.to_document()), self._stdout)

    def _finish(self, kernel: KernelFolder, outcomes: list[RunOutcome], journal: Journal) -> None:
        """With one of many kernels."""
        results = _results(outcomes)
        for outcome in outcomes:
            if self._options.verbose and outcome.submissions:
                say(f"\n{terminal.one_kernel(reports_of(kernel, outcome), None)}\n")
                continue
            for report in reports_of(kernel, outcome):
                for line in terminal.failures(report, most_lines=3):
                    self._note(line)
        if results and self._uploads_each:
            # The standings have the ranks, except those of a branch or a draft.
            preset = self._to.preset if any(map(delivery.branch_of, results)) else None
            to = replace(self._to, output=None, preset=preset, tells_how_to_serve=False)
            self._has_fault |= not delivery.deliver(results, to, keep=False).ok
        if not any(outcome.faults or outcome.cancelled for outcome in outcomes):
            journal.finish(results)

    def _show(self, results: Sequence[RunResult]) -> None:
        options, kernels = self._options, self._planner.kernels
        stream = sys.stderr if options.output == "-" or options.json else sys.stdout
        most_cases = None if options.verbose else terminal.MOST_CASES
        compared = [(device_label(o.device), o.comparison) for o in self._outcomes if o.comparison]
        if self._is_many:
            title = f"{options.kernel} on {self._planner.devices[0].model.name}"
            show(f"\n{terminal.many_kernels(title, self._reports, len(kernels))}", stream)
            if estimate := terminal.whole_model(kernels, self._reports):
                show(f"\n{estimate}", stream)
        for outcome in self._outcomes:
            if outcome.submissions and not self._is_many:
                # A comparison has a table of the cases, though not of their tuning.
                shown = 0 if compared and not (options.verbose or options.tune) else most_cases
                show(f"\n{terminal.one_kernel(reports_of(kernels[0], outcome), shown)}\n", stream)
        if compared:
            publish(gating.combined(compared), options.report, stream, most_cases)
        for shortfall in stopping.shortfalls(options, results):
            say(f"warning: {shortfall}")

    def _deliver(self, results: Sequence[RunResult]) -> None:
        to = replace(self._to, upload=False) if self._uploads_each else self._to
        if to.adopt_cases and (self._cancel.is_set() or any(o.faults for o in self._outcomes)):
            say("warning: the run is not whole, so its cases are not adopted")
            to = replace(to, adopt_cases=False)
        self._has_fault |= not delivery.deliver(results, to, keep=not self._uploads_each).ok
        if self._uploads_each:
            self._tell_standings(results)

    def _tell_standings(self, results: Sequence[RunResult]) -> None:
        chosen = {"device": self._planner.devices[0].model.name, "kernel": self._options.kernel}
        query = urlencode(chosen | ({"preset": self._to.preset} if self._to.preset else {}))
        delivery.tell_how_to_serve(self._to)
        with suppress(OSError, InputError), self._to.connect() as (_, public_url):
            say(f"Standings: {public_url}/standings/?{query}")
            on_branches = {delivery.branch_of(run): run for run in reversed(results)}
            for branch, run in on_branches.items():
                if branch:
                    view = urlencode({**chosen, "kernel": run.kernel_id, "branch": branch})
                    say(
                        f"The runs on {excerpt(branch)} are not in them. Each kernel's board has a "
                        f"view with them, such as {public_url}/leaderboard/?{view}"
                    )


def _results(outcomes: Sequence[RunOutcome]) -> list[RunResult]:
    return [run for outcome in outcomes for run in outcome.submissions]


def _announce(plan: Plan) -> None:
    names = ", ".join(entrant.name for entrant in plan.entrants)
    against = f", against {plan.baseline.name}" if isinstance(plan.baseline, Entrant) else ""
    if plan.kernel.program:
        say(f"{plan.kernel.name}: its own program, {plan.entrants[0].path}{against}")
        return
    count = f"{len(plan.cases)} case{'s' * (len(plan.cases) != 1)}"
    say(f"{plan.kernel.name}: {count} on {plan.device.model.name}: {names}{against}")
    offered = plan.kernel.implementations(plan.device.kind)
    for entrant in plan.entrants:
        if (
            plan.baseline is None
            and offered.get(entrant.name, entrant.path).resolve() != entrant.path.resolve()
        ):
            say(
                f"warning: {plan.kernel.name} has its own {entrant.name}, whose place on the board "
                "this file takes as a new version. To rank both, rename the file."
            )
    largest = max(t.size for case in plan.cases for t in case.signature.inputs.values())
    if not plan.device.timing and largest > _LARGE_FOR_EMULATOR:
        say("Some of these cases are large for the emulator; --preset smoke or --case is quicker.")
    if plan.device.exclusive and len(plan.entrants) + isinstance(plan.baseline, Entrant) > 1:
        label = device_label(plan.device)
        say(f"{label} is in exclusive mode, so they run one after another and take no turns.")
    if plan.device.busy:
        label = device_label(plan.device)
        say(f"warning: {label} is busy ({plan.device.busy}), so its results are marked")


def _exit_status(outcomes: Sequence[RunOutcome]) -> int:
    if any(outcome.faults for outcome in outcomes):
        return FAULT
    statuses = {outcome.comparison.exit_status for outcome in outcomes if outcome.comparison}
    if FAILED in statuses or any(outcome.failed for outcome in outcomes):
        return FAILED
    return max(statuses, default=FINE)
