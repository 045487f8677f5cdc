"""From what a folder's own program printed to submissions, with what only the runner knows."""

import os
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from runner.devices.cuda import driver
from runner.measuring.process import Entrant
from runner.plan import Plan
from runner.provenance.ci import DEFAULT_BRANCHES
from runner.records import commit_of, origin_of
from zoo.catalog import MANIFEST
from zoo.errors import InputError, excerpt, some_of
from zoo.importers.reading import read
from zoo.importers.runs import UNKNOWN
from zoo.results import Commit, DeviceModel, RunResult
from zoo.text import decode

# Formats whose times are always a GPU's, and one that names the host's CPU whatever it timed.
_GPU_FORMATS = ("cutlass-csv", "ncu-csv", "nsys-csv", "nvbench-csv", "nvbench-json")
_HOST_FORMAT = "pytest-benchmark-json"


class ProgramReader:
    """Make it before the program runs, as that may leave files in the working tree."""

    def __init__(self, entrant: Entrant, plan: Plan, note: Callable[[str], None]) -> None:
        self._entrant, self._plan, self._note = entrant, plan, note
        self._commit = commit_of(entrant, plan, uses_project=True)
        self._origin = origin_of(entrant)
        # With no hash the commit is the version, and uncommitted code is not that version.
        self._source_hash = secrets.token_hex(32) if self._commit.dirty else None

    def read(self, printed: bytes) -> list[RunResult]:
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
