"""Running a kernel whose folder has its own program, which checks and times."""

import os
import re
import secrets
import shlex
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from runner.devices.base import DeviceInfo
from runner.isolation import Child
from runner.measuring.process import Entrant
from runner.plan import Plan, PlanRun, RunOutcome, RunProgress, Watcher, has_failed
from runner.provenance.ci import DEFAULT_BRANCHES
from runner.reasons import CaseFailure, Timeout
from runner.records import commit_of, origin_of
from runner.toolchain import driver
from runner.upload.outbox import save_printed
from zoo.catalog import MANIFEST, load_kernel
from zoo.compare.comparing import compare
from zoo.compare.model import Comparison, Verdict
from zoo.errors import InputError, excerpt, some_of
from zoo.problem_kinds import ProgramProblem
from zoo.results import UNKNOWN, Commit, DeviceModel, RunResult
from zoo.text import MAX_INPUT_BYTES, decode

# Of each side of a comparison. As many again follow if those leave a doubt.
_RUNS = 5
_LINES_SHOWN = 12
# A key that only a result document has, and the quote around it.
_DOCUMENT_KEY = re.compile(r"""(['"])(?:schema_version|test_case_id|accept_reason)\1\s*:""")
_SHELL_OPERATORS = frozenset({"&&", "||", "|", ";", "<", ">", ">&2", "2>&1"})
# Formats whose times are always a GPU's, and one that names the host's CPU whatever it timed.
_GPU_FORMATS = ("cutlass-csv", "ncu-csv", "nsys-csv", "nvbench-csv", "nvbench-json")
_HOST_FORMAT = "pytest-benchmark-json"


@dataclass(frozen=True)
class Ended:
    stdout: bytes
    # Its last lines.
    stderr: str
    # What went wrong, to follow the program's name. Empty if it exited with 0.
    trouble: str
    # It exited with a status of its own choosing, as opposed to being killed or stopped.
    has_exited: bool


class ProgramRun(PlanRun):
    def __init__(self, plan: Plan, problem: ProgramProblem, watcher: Watcher) -> None:
        name = plan.kernel.name
        if any(entrant.sandbox for entrant in plan.entrants):
            raise InputError(f"{name} runs its own program, and takes no submitted code")
        if len(plan.entrants) != 1:
            raise InputError(f"{name} runs one program; give at most one --implementation")
        if plan.device.kind not in problem.devices:
            kinds = " or ".join(problem.devices)
            raise InputError(f"{name} runs its own program, and only on --device {kinds}")
        super().__init__(replace(plan, timeout_s=problem.timeout_s or plan.timeout_s), watcher)
        self._program = _Program(plan.entrants[0], self._plan, watcher)

    def _measure_plan(self) -> None:
        program, baseline, only = self._program, self._plan.baseline, self._program.entrant.only
        judge = partial(compare, allow_more_memory=self._plan.allow_more_memory)
        if isinstance(baseline, Entrant):
            base = _Program(replace(baseline, only=only), self._plan, self._watcher)
            self._comparison = _alternate(base, program, judge)
            return
        program.run("Measuring", 0, 1)
        if baseline is not None:
            self._comparison = judge(only_cases(baseline, only), program.runs)

    def _outcome(self) -> RunOutcome:
        device, runs = self._plan.device, self._program.latest
        if runs:
            device = replace(device, model=runs[0].device, timing=runs[0].timing)
        return RunOutcome(device=device, submissions=runs)


def _alternate(base: "_Program", new: "_Program", judge: Callable[..., Comparison]) -> Comparison:
    """Whole runs take turns, and each side goes first in every other round."""
    for stage in ("Measuring", "Measuring again"):
        order = [side for turn in range(_RUNS) for side in (new, base)[:: -1 if turn % 2 else 1]]
        for done, side in enumerate(order):
            side.run(stage, done, len(order))
        # Samples of separate runs are no pairs, whatever the documents say.
        comparison = judge([replace(run, turns_id=None) for run in base.runs], new.runs)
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
        if watcher.on_results and self.entrant is plan.entrants[0]:
            watcher.on_results(RunOutcome(device=plan.device, submissions=self.latest))
        for run in self.latest:
            if not (run.accept and run.build_ok):
                name, why = excerpt(run.implementation.name), excerpt(run.accept_reason, 200)
                verdict = "is not accepted" if run.build_ok else "did not build"
                self._note(f"{name} {verdict}: {why}")
        # Many a script exits with 1 to say what its documents say already.
        if ended.trouble and not (ended.has_exited and any(map(has_failed, self.latest))):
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


def _tail(stream: str, text: str) -> list[str]:
    return [f"  {stream}: {excerpt(line, 200)}" for line in text.splitlines()[-_LINES_SHOWN:]]


def run_program(
    entrant: Entrant, device: DeviceInfo, limit_s: float, cancel: threading.Event
) -> Ended:
    """The entrant's file is a Python script, or a kernel.toml that names a command."""
    command, status = command_of(entrant.path), None
    with tempfile.NamedTemporaryFile(prefix="kernel-zoo-stdout-") as stdout:
        with Child("program", cancel, _environment(entrant, device)) as child:
            try:
                answer = child.ask(
                    "run",
                    limit_s,
                    command=command,
                    folder=str(entrant.path.parent),
                    output=stdout.name,
                    most_bytes=MAX_INPUT_BYTES,
                )
                status = answer.get("status")
                trouble = answer["error"] if status is None else _trouble(status)
            except Timeout:
                trouble = (
                    f"did not end within {limit_s:g} s, and was stopped. To allow it longer, "
                    f"give --timeout or set timeout in {MANIFEST}"
                )
            except CaseFailure as failure:
                trouble = f"was cut off: {failure.detail}"
            stderr = child.take_printed()
        return Ended(stdout.read(MAX_INPUT_BYTES), stderr, trouble, (status or -1) > 0)


def command_of(path: Path) -> list[str]:
    if path.name != MANIFEST:
        return [sys.executable, path.name]
    kernel = load_kernel(path.parent)
    if kernel.program and kernel.program.command:
        return list(kernel.program.command)
    return command_of(kernel.file("benchmark.py"))


def _trouble(status: int) -> str:
    if status < 0:
        return f"died of signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}" if status else ""


def _environment(entrant: Entrant, device: DeviceInfo) -> dict[str, str]:
    environment = {
        "ZOO_DEVICE": device.kind,
        "ZOO_CASES": " ".join(sorted(entrant.only or ["*"])),
        # What it printed before a crash or the deadline is then not lost in a buffer.
        "PYTHONUNBUFFERED": "1",
    }
    if device.traits.is_gpu:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        own = visible.split(",")[device.index] if visible else str(device.index)
        environment["CUDA_VISIBLE_DEVICES"] = own
    return environment | (entrant.checkout.environment if entrant.checkout else {})


class ProgramReader:
    """Make it before the program runs, as that may leave files in the working tree."""

    def __init__(self, entrant: Entrant, plan: Plan, note: Callable[[str], None]) -> None:
        self._entrant, self._plan, self._note = entrant, plan, note
        self._commit = commit_of(entrant, plan, uses_project=True)
        self._origin = origin_of(entrant)
        # With no hash the commit is the version, and uncommitted code is not that version.
        self._source_hash = secrets.token_hex(32) if self._commit.dirty else None

    def read(self, printed: bytes) -> list[RunResult]:
        from zoo.importers.reading import read  # late, as most kernels have no program

        reading = read(printed, self._entrant.name, to_text=decode)
        for warning in reading.warnings:
            self._note(f"warning: {warning}")
        runs, kernel = reading.submissions, self._plan.kernel.name
        names = list(dict.fromkeys(run.kernel_id for run in runs if not run.imported))
        if len(names) > 1:
            raise InputError(f"they are of several kernels ({some_of(names)}); a folder is one")
        if names not in ([], [kernel]):
            self._note(f'warning: kernel_id "{excerpt(names[0])}" is stored as "{kernel}"')
        if not any(run.cases or not run.build_ok for run in runs):
            raise InputError("there is no case among them")
        if not (chosen := only_cases(runs, self._entrant.only)):
            known = some_of([case.id for run in runs for case in run.cases])
            raise InputError(f"--case matches none of their cases, which are {known}")
        return list(map(self._completed, chosen))

    def _completed(self, run: RunResult) -> RunResult:
        implementation = run.implementation
        source_hash = implementation.source_hash or self._source_hash
        return replace(
            self._with_device(run),
            kernel_id=self._plan.kernel.name,
            implementation=replace(implementation, source_hash=source_hash),
            commit=self._commit_for(run.commit),
            environment={**run.environment, **self._origin},
        )

    def _with_device(self, run: RunResult) -> RunResult:
        """Results that name none get the runner's, unless the program may have used another."""
        device, tool = self._plan.device, run.imported.format if run.imported else ""
        if run.device.name == run.arch == device.arch:
            # A bare "sm_90" would put an H100 and an H200 on one board.
            return replace(run, device=device.model)
        is_on_this_device = self._kinds_usable(tool) == {device.kind}
        if tool == _HOST_FORMAT and not (is_on_this_device and device.kind == "cpu"):
            run = replace(run, device=DeviceModel(UNKNOWN), arch=UNKNOWN)
        if run.device.name != UNKNOWN:
            return run
        if is_on_this_device and run.arch in (UNKNOWN, device.arch):
            self._note(f"The results name no device, so they are stored for {device.model.name}.")
            return replace(run, device=device.model, arch=device.arch)
        self._note(
            f"warning: the results name no device, and may not be from {device.model.name}, so "
            f'they are stored for "{UNKNOWN}", which all machines share. Name the device in them, '
            f'or set devices in {MANIFEST} to ["cpu"] or to ["cuda"], which needs CuPy'
        )
        return run

    def _kinds_usable(self, tool: str) -> set[str]:
        if tool in _GPU_FORMATS:
            return {"cuda"}
        assert self._plan.kernel.program is not None
        kinds = set(self._plan.kernel.program.devices)
        # The driver tells, since without CuPy the runner finds no GPU where the program does.
        is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        if self._plan.device.kind == "cpu" and (is_hidden or driver.load_driver() is None):
            kinds.discard("cuda")
        return kinds

    def _commit_for(self, own: Commit) -> Commit:
        """The program may know better what it measured, but not whether that is merged."""
        found = self._commit
        is_other = own.id and not self._plan.commit and not (found.id or "").startswith(own.id)
        is_head = own.id and own.id == found.id
        is_settled = is_head or self._plan.branch or found.branch not in (None, *DEFAULT_BRANCHES)
        branch = found.branch if is_settled else own.branch or found.branch
        return replace(own if is_other else found, branch=branch)


def only_cases(runs: Sequence[RunResult], globs: Collection[str] | None) -> list[RunResult]:
    """A run that did not build stays, whatever cases it names."""
    if globs is None:
        return list(runs)
    narrowed = (
        replace(run, cases=tuple(c for c in run.cases if any(fnmatchcase(c.id, g) for g in globs)))
        for run in runs
    )
    return [run for run in narrowed if run.cases or not run.build_ok]
