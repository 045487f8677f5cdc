"""Running a plan for a kernel whose folder has its own program, which checks and times."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from runner.console import printable
from runner.measuring.process import Entrant
from runner.plan import Plan, RunOutcome, RunProgress, Watcher
from runner.programs.process import Ended, command_of, run_program
from runner.programs.results import ProgramReader, only_cases
from runner.reasons import Cancelled
from runner.upload.outbox import save_printed
from zoo.catalog import MANIFEST
from zoo.compare.comparing import compare
from zoo.compare.model import Comparison, Verdict
from zoo.errors import InputError, excerpt
from zoo.problem_kinds import ProgramProblem
from zoo.results import RunResult, Status

# Of each side of a comparison. As many again follow if those leave a doubt.
_RUNS = 5
_LINES_SHOWN = 12
# A key that only a result document has, and the quote around it.
_DOCUMENT_KEY = re.compile(r"""(['"])(?:schema_version|test_case_id|accept_reason)\1\s*:""")
_SHELL_OPERATORS = frozenset({"&&", "||", "|", ";", "<", ">", ">&2", "2>&1"})


def run_program_plan(plan: Plan, problem: ProgramProblem, watcher: Watcher) -> RunOutcome:
    if any(entrant.sandbox for entrant in plan.entrants):
        raise InputError(f"{plan.kernel.name} runs its own program, and takes no submitted code")
    if len(plan.entrants) != 1:
        raise InputError(f"{plan.kernel.name} runs one program; give at most one --implementation")
    if plan.device.kind not in problem.devices:
        kinds = " or ".join(problem.devices)
        raise InputError(f"{plan.kernel.name} runs its own program, and only on --device {kinds}")
    plan = replace(plan, timeout_s=problem.timeout_s or plan.timeout_s)
    program = _Program(plan.entrants[0], plan, watcher)
    comparison, faults, cancelled = None, [], False
    try:
        if isinstance(plan.baseline, Entrant):
            base = _Program(replace(plan.baseline, only=program.entrant.only), plan, watcher)
            comparison = _alternate(base, program)
        else:
            program.run("Measuring", 0, 1)
            if plan.baseline is not None:
                comparison = compare(only_cases(plan.baseline, program.entrant.only), program.runs)
    except (Cancelled, KeyboardInterrupt):
        cancelled = True
    except (InputError, OSError) as error:
        faults.append(printable(str(error)))
        watcher.on_note(f"error: {faults[0]}")
    device = plan.device
    if program.latest:
        device = replace(device, model=program.latest[0].device, timing=program.latest[0].timing)
    return RunOutcome(
        device=device,
        submissions=program.latest,
        faults=faults,
        cancelled=cancelled,
        comparison=comparison,
    )


def _alternate(base: "_Program", new: "_Program") -> Comparison:
    """Whole runs take turns, and each side goes first in every other round."""
    for stage in ("Measuring", "Measuring again"):
        order = [side for turn in range(_RUNS) for side in (new, base)[:: -1 if turn % 2 else 1]]
        for done, side in enumerate(order):
            side.run(stage, done, len(order))
        # Samples of separate runs are no pairs, whatever the documents say.
        comparison = compare([replace(run, turns_id=None) for run in base.runs], new.runs)
        if comparison.counts.keys().isdisjoint({Verdict.SLOWER, Verdict.INCONCLUSIVE}):
            break
    return comparison


class _Program:
    def __init__(self, entrant: Entrant, plan: Plan, watcher: Watcher) -> None:
        self.entrant, self._plan, self._watcher = entrant, plan, watcher
        self._reader = ProgramReader(entrant, plan, self._note)
        self._notes: set[str] = set()
        # The documents of all its runs, and of the last one.
        self.runs: list[RunResult] = []
        self.latest: list[RunResult] = []

    def run(self, stage: str, done: int, total: int) -> None:
        """Whole documents are kept even if it then crashes or hangs, which raises InputError."""
        plan, watcher = self._plan, self._watcher
        watcher.on_progress(RunProgress(plan.device, stage, done, total, self.entrant.name))
        ended = run_program(self.entrant, plan.device, plan.timeout_s, watcher.cancel)
        watcher.on_progress(RunProgress(plan.device, stage, done + 1, total, ""))
        if not ended.stdout.strip():
            unread = _misprint(ended) or "printed no result document on stdout"
            raise self._fault(ended, ended.trouble or unread)
        try:
            self.latest = self._reader.read(ended.stdout)
        except InputError as error:
            unread = _misprint(ended) or f"printed no results that can be used:\n{error}"
            raise self._fault(ended, ended.trouble or unread, is_unread=True) from None
        self.runs += self.latest
        for run in self.latest:
            if not (run.accept and run.build_ok):
                name, why = excerpt(run.implementation.name), excerpt(run.accept_reason, 200)
                verdict = "is not accepted" if run.build_ok else "did not build"
                self._note(f"{name} {verdict}: {why}")
        # Many a script exits with 1 to say what its documents say already.
        if ended.trouble and not (ended.has_exited and _report_a_failure(self.latest)):
            raise self._fault(ended, ended.trouble)

    def _fault(self, ended: Ended, what: str, *, is_unread: bool = False) -> InputError:
        path = self.entrant.path
        name = shlex.join(command_of(path)) if path.name == MANIFEST else path.name
        whose = "the baseline's " if self.entrant.path != self._plan.entrants[0].path else ""
        lines = [f"{whose}{excerpt(name)} {what}", *_tail("stderr", ended.stderr)]
        if is_unread:
            lines += _tail("stdout", ended.stdout[-(2**16) :].decode(errors="replace"))
            with suppress(OSError):
                saved = save_printed(self._plan.kernel.name, ended.stdout)
                lines.append(f"All that it printed on stdout is in {saved}")
        if path.name == MANIFEST and _needs_a_shell(command_of(path)):
            lines.append('The command gets no shell. For one, write command = ["sh", "-c", "..."]')
        return InputError("\n".join(lines))

    def _note(self, text: str) -> None:
        """Once, however often it runs."""
        if text not in self._notes:
            self._notes.add(text)
            self._watcher.on_note(text)


def _misprint(ended: Ended) -> str:
    """How a document was printed wrongly, if it was. The importers would take it for a table."""
    quotes = set(_DOCUMENT_KEY.findall(ended.stdout.decode(errors="replace")))
    if quotes == {"'"}:
        return "printed a Python dict, which is not JSON. Use print(json.dumps(document))"
    if not quotes and _DOCUMENT_KEY.search(ended.stderr):
        return "printed its document on stderr, where logging writes. Print it on stdout"
    return ""


def _needs_a_shell(command: Sequence[str]) -> bool:
    is_one_line = len(command) == 1 and " " in command[0]
    return is_one_line or not _SHELL_OPERATORS.isdisjoint(command)


def _report_a_failure(runs: Sequence[RunResult]) -> bool:
    cases = (case for run in runs for case in run.cases)
    is_refused = not all(run.accept and run.build_ok for run in runs)
    return is_refused or any(case.status is Status.FAILED for case in cases)


def _tail(stream: str, text: str) -> list[str]:
    return [f"  {stream}: {excerpt(line, 200)}" for line in text.splitlines()[-_LINES_SHOWN:]]
