"""`--profile`: one warmed call of each case, for ncu or nsys. Nothing is timed or kept."""

from argparse import Namespace
from contextlib import closing
from dataclasses import replace

from runner.cli.command import FAILED, FAULT, FINE, first_given
from runner.cli.planning import Planner
from runner.cli.progress import stopping_on_signals
from runner.console import say
from runner.measuring.caller import Caller
from runner.measuring.process import ImplementationProcess
from runner.measuring.room import lack_of_room
from runner.measuring.torch_reference import open_reference
from runner.measuring.workload import Workload
from runner.plan import Plan
from runner.reasons import SKIPS, CaseFailure, Reason
from zoo.cases import CaseDefinition
from zoo.errors import InputError
from zoo.problems.reference import Reference

_OTHER_FLAGS = ("baseline", "report", "stale", "tune", "output", "adopt_cases")
# ncu repeats a kernel for each group of counters, so a call has no deadline but this.
_LIMIT_S = 24 * 3600.0


def run(planner: Planner, options: Namespace) -> int:
    """One implementation after another, so that a profiler's report does not mix them."""
    if flag := first_given(options, _OTHER_FLAGS):
        raise InputError(f"--profile takes no times and stores nothing, so it has no {flag}")
    plans, statuses = planner.plans(planner.kernels[0]), [FINE]
    with stopping_on_signals() as cancel:
        for plan in plans:
            for entrant in plan.entrants:
                process = replace(plan, timeout_s=_LIMIT_S).process(entrant, cancel, timed=False)
                # On the CPU, so that a profiler sees none of the reference's kernels.
                opening = open_reference(plan.kernel, None, _LIMIT_S, cancel)
                with opening as reference, closing(process):
                    statuses.append(_profile_all(plan, reference, process))
                    process.child.let_exit()
    return max(statuses)


def _profile_all(plan: Plan, reference: Reference, process: ImplementationProcess) -> int:
    status, name = FINE, process.entrant.name
    for case in plan.cases:
        try:
            _profile(plan, reference, process, case)
        except CaseFailure as failure:
            is_skip = failure.reason in SKIPS
            say(f"{name} {'skipped' if is_skip else 'failed'} {case.name}: {failure}")
            if failure.reason is Reason.UNAVAILABLE and process.entrant.required:
                status = FAULT
            status = max(status, FINE if is_skip else FAILED)
            if process.unloadable:
                break
            process.end_case(failure)
        else:
            say(f"{name}: {case.name}: one warmed call, with the right answer")
            process.end_case(None)
    return status


def _profile(
    plan: Plan, reference: Reference, process: ImplementationProcess, case: CaseDefinition
) -> None:
    if too_large := lack_of_room(case, plan.device):
        raise too_large
    process.load()
    caller = Caller(process, Workload(plan.kernel, reference, case))
    caller.prepare({})
    if symptom := caller.profile(f"{process.entrant.name}/{case.name}").verdict.symptom:
        raise symptom
