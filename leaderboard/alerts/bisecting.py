"""The shell line that finds an alert's commit with `git bisect run`."""

import re
import shlex
from pathlib import PurePosixPath

from leaderboard.alerts.models import Alert, Finding, Kind
from leaderboard.models import Submission
from leaderboard.pages.common.commands import flags
from zoo.catalog import MANIFEST, PROGRAM
from zoo.results import OWN_RUNNER_ID
from zoo.software import SOURCE_FILE

_COMMIT_ID = re.compile(r"[0-9a-fA-F]{7,64}")
# The line runs in the kernel's repository, where there is no manage.py.
_PROGRAM = "kernel-zoo"


def command(alert: Alert, worst: Finding | None) -> str | None:
    """None unless the two runs name different commits."""
    good, bad = alert.previous.commit_id, alert.submission.commit_id
    if not (worst and _COMMIT_ID.fullmatch(good) and _COMMIT_ID.fullmatch(bad)):
        return None
    if good.startswith(bad) or bad.startswith(good):
        return None
    good, bad = good[:12], bad[:12]
    bisect = f"git bisect start {bad} {good} && git bisect run"
    if not can_run_again(alert.submission):
        compare = f"{_PROGRAM} compare_results {alert.previous_id} bisect.out --bisect"
        test = f'sh -c "$BENCHMARK" > bisect.out; {compare}'
        return f': "${{BENCHMARK:?}}" && {bisect} sh -c {shlex.quote(test)}'
    line = f"{bisect} {shlex.join(_run_benchmarks(alert.submission, worst, good))}"
    # Uploaders choose the names in it, and a terminal obeys control characters even in quotes.
    return line if line.isprintable() else None


def can_run_again(run: Submission) -> bool:
    return SOURCE_FILE in run.environment or (run.kernel.defined and run.runner_id == OWN_RUNNER_ID)


def _run_benchmarks(run: Submission, worst: Finding, good: str) -> list[str]:
    """One case is quickest. A failure needs no baseline, and a slowdown takes turns with one."""
    file = run.environment.get(SOURCE_FILE, run.entry.implementation)
    # A folder's own program may find a GPU where the runner, with no CuPy, does not.
    is_program = file.rpartition("/")[2] in (MANIFEST, f"{PROGRAM}.py")
    devices = {"cpu": "cpu", "cuda": "" if is_program else "cuda:0"}
    chosen = flags(
        kernel=run.kernel.name,
        implementation=file,
        device=devices.get(run.entry.board.device.kind, ""),
        case=worst.case.name,
        baseline=f"git:{good}" if worst.kind == Kind.SLOWER else "",
    )
    line = [_PROGRAM, "run_benchmarks", *chosen, "--no-upload", "--bisect"]
    # In a shell that does not know the kernel, git would skip every commit.
    folder = PurePosixPath(file).parent
    if is_program and folder.name == run.kernel.name:
        return ["env", f"ZOO_KERNEL_PATH={folder}", *line]
    return line
