"""Why an entry has no rank, in words."""

import shlex
from collections.abc import Sequence

from leaderboard.models import Mismatch
from leaderboard.models.versions import CaseSummary
from leaderboard.rankings.types import BoardCase
from zoo.errors import some_of
from zoo.paths import program_name
from zoo.results import Status


def recheck_command(kernel: str, device_kind: str) -> str:
    device = ["--device", device_kind] if device_kind else []
    return shlex.join([program_name(), "run_benchmarks", "--kernel", kernel, *device, "--stale"])


def explain_mismatch(mismatch: str, command: str, preset: str) -> str:
    command += f" --preset {shlex.quote(preset)}" * bool(preset)
    run = f"run `{command}`, with `--implementation FILE` for a file of your own"
    if mismatch == Mismatch.EARLIER:
        return (
            "Checked before the kernel's reference, generators or tolerances were edited. "
            f"To check it again, {run}"
        )
    return (
        "Checked against a copy of the kernel's folder that differs from the server's. "
        f"Take the server's reference, generators and tolerances, and {run}"
    )


def explain(
    refusal: str,
    bad: Sequence[tuple[BoardCase, CaseSummary]],
    missing: Sequence[tuple[BoardCase, CaseSummary | None]],
    case_count: int,
) -> str:
    parts = [f"Not accepted by its runner: {refusal}"] if refusal else []
    # A wrong answer matters more than a doubtful time.
    own = sorted(
        ((case.label or case.name, cell) for case, cell in bad if cell.reason != refusal),
        key=lambda pair: (pair[1].status is not Status.FAILED, not pair[1].held),
    )
    if own:
        first = own[0][1]
        alike = [name for name, cell in own if _verdict(cell) == _verdict(first)]
        parts.append(f"{_verdict(first)} {some_of(alike)}: {first.reason}")
    if missing:
        skip = next((f" (skipped: {cell.reason})" for _, cell in missing if cell), "")
        names = some_of([case.label or case.name for case, _ in missing])
        parts.append(f"Lacks {len(missing):,} of {case_count:,} cases: {names}{skip}")
    return ". ".join(parts)


def _verdict(cell: CaseSummary) -> str:
    if cell.status is Status.FAILED:
        return "Failed"
    if cell.held:
        return "Held off the board on"
    return "Not accepted on" if cell.status is Status.NOT_ACCEPTED else "Not ranked on"
