"""Check a kernel's implementations against its reference, time them, and upload the results."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TextIO

from runner import gating, stale, tuned
from runner.cli import git_baseline, listing, many_kernels, profiling, selection, stopping, tables
from runner.cli.command import FAILED, FAULT, FINE, INTERRUPTED, add_bisect, first_given
from runner.cli.progress import device_label, stopping_on_signals, watching
from runner.console import say
from runner.devices.base import DeviceInfo
from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant
from runner.plan import (
    DEFAULT_TIMEOUT_S,
    SUFFIXES,
    Plan,
    RunOutcome,
    choose_entrants,
    files_meant,
    find_entrant,
    renamed,
)
from runner.provenance.git import chosen_branch
from runner.suite import run_plans
from runner.upload import delivery
from zoo.cases import CaseDefinition
from zoo.catalog import MANIFEST, KernelFolder
from zoo.compare.reports.publishing import check_report_name, publish
from zoo.errors import InputError, excerpt
from zoo.problem_kinds import ProgramProblem
from zoo.results import RunResult
from zoo.solution_files import is_solution
from zoo.text import decode

_LARGE_FOR_EMULATOR = 2**22
_NOT_FOR_A_PROGRAM = ("tune", "profile", "min_samples", "min_time", "max_noise")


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
    add(
        "--baseline",
        metavar="NAME|FILE|git:REF",
        help="compare with an implementation, its own file at that commit, or a file of results",
    )
    add("--report", metavar="FILE", action="append", help="write the comparison: .md, .xml, .json")
    add("--stale", action="store_true", help="run only what the board lacks")
    tune = parser.add_mutually_exclusive_group().add_argument
    tune("--tune", action="store_true", help="sweep TUNABLES, and measure the best for each case")
    tune("--no-tune", action="store_true", help="use the defaults, and not values tuned earlier")
    add("--list", action="store_true", help="list what would run, or the kernels; run nothing")
    add("--profile", action="store_true", help="make one warmed call of each case, for ncu or nsys")
    add_bisect(parser)
    stopping.add_arguments(parser)
    delivery.add_arguments(parser)


def run(options: Namespace) -> int:
    if many_kernels.is_wanted(options):
        return many_kernels.run(options, partial(_plan, options))
    only_lists = getattr(options, "list", False)
    if only_lists and not options.stale:
        return listing.run(options)
    if getattr(options, "profile", False):
        profiling.check_flags(options)
        return profiling.run(_plans(options, *selection.choose(options)))
    destination, reports = delivery.destination(options), _reports(options)
    if options.stale and destination.adopt_cases:
        raise InputError("--stale leaves cases out, and --adopt-cases would retire them; give one")
    kernel, cases = selection.choose(options)
    plans = _plans(options, kernel, cases)
    if options.preset and not any(case.ranked for case in cases):
        destination = replace(destination, preset=options.preset)
    if not options.no_tune:
        plans = tuned.reuse(plans, destination, say, is_stale=options.stale)
    if options.stale:
        plans = stale.narrow(plans, destination, say)
    if only_lists:
        return listing.show_plans(plans)
    outcomes = _measure(plans, options.baseline)
    stream = sys.stderr if options.output == "-" else sys.stdout
    submissions = [submission for outcome in outcomes for submission in outcome.submissions]
    if destination.adopt_cases and any(outcome.cancelled or outcome.faults for outcome in outcomes):
        say("warning: the run is not whole, so its cases are not adopted")
        destination = replace(destination, adopt_cases=False)
    # The results are saved despite one signal, or a reader of the tables that has gone.
    with stopping_on_signals():
        try:
            _show(outcomes, kernel, reports, stream)
            for shortfall in stopping.shortfalls(options, submissions):
                say(f"warning: {shortfall}")
        finally:
            delivered = delivery.deliver(submissions, destination)
    if any(outcome.cancelled for outcome in outcomes):
        say("Interrupted." + " The cases that were finished are kept." * bool(submissions))
        return INTERRUPTED
    return _exit_status(outcomes) if delivered.ok else FAULT


def _measure(plans: Sequence[Plan], baseline: str | None) -> list[RunOutcome]:
    with git_baseline.added(plans, baseline) as whole_plans:
        for plan in whole_plans:
            _announce(plan)
        # A reference's prints are no results.
        with watching() as watcher, redirect_stdout(sys.stderr):
            return run_plans(whole_plans, watcher)


def _reports(options: Namespace) -> list[Path]:
    reports = [Path(name) for name in options.report or ()]
    if reports and options.baseline is None:
        raise InputError("--report writes a comparison, so it needs --baseline")
    if options.stale and options.baseline is not None:
        raise InputError("--baseline compares every case, so it cannot be used with --stale")
    for report in reports:
        check_report_name(report)
        delivery.check_writable(report)
    return reports


def _plans(options: Namespace, kernel: KernelFolder, cases: list[CaseDefinition]) -> list[Plan]:
    wanted = options.implementation or ()
    devices = find_devices(options.device, say, files_meant(kernel, wanted))
    return [
        _plan(options, kernel, cases, device, choose_entrants(kernel, device.kind, wanted))
        for device in devices
    ]


def _plan(
    options: Namespace,
    kernel: KernelFolder,
    cases: list[CaseDefinition],
    device: DeviceInfo,
    entrants: Sequence[Entrant],
) -> Plan:
    if device.timing is None and (options.stale or options.baseline is not None):
        raise InputError("the emulated device takes no times, so it has no board and no baseline")
    is_kept = bool(options.output or not options.no_upload)
    plan = Plan(
        kernel=kernel,
        cases=cases,
        entrants=entrants,
        device=device,
        timeout_s=options.timeout or DEFAULT_TIMEOUT_S,
        build_timeout_s=options.build_timeout,
        rule=stopping.rule_of(options),
        tune=options.tune,
        keep_failures=True,
        commit=options.commit,
        branch=chosen_branch(options.branch),
        ceilings=is_kept,
        resources=is_kept,
    )
    if kernel.program:
        plan = _for_program(plan, kernel.program, options)
    if options.baseline is None or git_baseline.is_wanted(options.baseline):
        return plan
    return _with_baseline(plan, options)


def _for_program(plan: Plan, program: ProgramProblem, options: Namespace) -> Plan:
    if flag := first_given(options, _NOT_FOR_A_PROGRAM):
        raise InputError(f"{plan.kernel.name} runs its own program, so it has no {flag}")
    only = frozenset(options.case) if options.case else None
    program = replace(program, timeout_s=options.timeout or program.timeout_s)
    kernel = replace(plan.kernel, problem=program)
    return replace(plan, kernel=kernel, entrants=[replace(e, only=only) for e in plan.entrants])


def _with_baseline(plan: Plan, options: Namespace) -> Plan:
    path = Path(options.baseline)
    is_bundled = options.baseline in plan.kernel.implementations(plan.device.kind)
    is_code = is_bundled or path.suffix in SUFFIXES or path.name == MANIFEST
    if path.exists() and not (is_code or is_solution(path)):
        is_narrowed = bool(options.case or options.preset) and not plan.kernel.program
        return replace(plan, baseline=_earlier_results(path, plan.cases if is_narrowed else None))
    try:
        baseline = find_entrant(plan.kernel, plan.device.kind, options.baseline)
    except InputError as error:
        advice = f"If it is a commit or a branch, write --baseline git:{excerpt(options.baseline)}"
        raise (error if is_code else InputError(*error.problems, advice)) from None
    entrants = [e for e in plan.entrants if e.required or e.path != baseline.path]
    if not entrants:
        raise InputError(f"there is nothing to compare with {baseline.name}; give --implementation")
    baseline = renamed(baseline, {entrant.name for entrant in entrants}, "baseline")
    return replace(plan, entrants=entrants, baseline=baseline)


def _earlier_results(path: Path, only: Sequence[CaseDefinition] | None) -> list[RunResult]:
    """Cases that the user chose to leave out have not gone missing."""
    from zoo.importers.reading import read_path  # late, as most runs read no file

    reading = read_path(path, to_text=decode)
    for warning in reading.warnings:
        say(f"warning: {warning}")
    if only is None:
        return list(reading.submissions)
    wanted = {key for case in only for key in (case.name, case.fingerprint)}
    return [
        replace(s, cases=tuple(c for c in s.cases if c.id in wanted or c.fingerprint in wanted))
        for s in reading.submissions
    ]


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
    if plan.device.kind == "emulated" and largest > _LARGE_FOR_EMULATOR:
        say("Some of these cases are large for the emulator; --preset smoke or --case is quicker.")
    if plan.device.exclusive and len(plan.entrants) + isinstance(plan.baseline, Entrant) > 1:
        label = device_label(plan.device)
        say(f"{label} is in exclusive mode, so they run one after another and take no turns.")
    if plan.device.busy:
        label = device_label(plan.device)
        say(f"warning: {label} is busy ({plan.device.busy}), so its results are marked")


def _show(
    outcomes: Sequence[RunOutcome], kernel: KernelFolder, reports: list[Path], stream: TextIO
) -> None:
    for outcome in outcomes:
        if outcome.submissions:
            baseline = outcome.baseline_name or kernel.baselines.get(outcome.device.kind)
            text, encoding = tables.render(outcome, baseline), stream.encoding or "utf-8"
            print(f"\n{text}\n".encode(encoding, "replace").decode(encoding), file=stream)
    if compared := [(device_label(o.device), o.comparison) for o in outcomes if o.comparison]:
        publish(gating.combined(compared), *reports, stream=stream)
    stream.flush()


def _exit_status(outcomes: Sequence[RunOutcome]) -> int:
    if any(outcome.faults for outcome in outcomes):
        return FAULT
    statuses = {outcome.comparison.exit_status for outcome in outcomes if outcome.comparison}
    if FAILED in statuses or any(outcome.failed for outcome in outcomes):
        return FAILED
    return max(statuses, default=FINE)
