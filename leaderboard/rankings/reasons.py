"""Why an entry has no rank, in words."""

from collections.abc import Sequence

from leaderboard.rankings.types import Cell
from zoo.errors import excerpt
from zoo.results import Status

_NAMES_SHOWN = 3


def some_of(names: Sequence[str]) -> str:
    shown = ", ".join(excerpt(name) for name in names[:_NAMES_SHOWN])
    more = len(names) - _NAMES_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown


def explain(
    refusal: str,
    bad: Sequence[tuple[str, Cell]],
    missing: Sequence[tuple[str, Cell | None]],
    case_count: int,
) -> str:
    parts = [f"Not accepted by its runner: {refusal}"] if refusal else []
    # A wrong answer matters more than a doubtful time.
    own = sorted(
        ((name, cell) for name, cell in bad if cell.reason != refusal),
        key=lambda pair: (pair[1].status is not Status.FAILED, not pair[1].held),
    )
    if own:
        first = own[0][1]
        alike = [name for name, cell in own if _verdict(cell) == _verdict(first)]
        parts.append(f"{_verdict(first)} {some_of(alike)}: {first.reason}")
    if missing:
        skip = next((f" (skipped: {cell.reason})" for _, cell in missing if cell), "")
        names = some_of([name for name, _ in missing])
        parts.append(f"Lacks {len(missing):,} of {case_count:,} cases: {names}{skip}")
    return ". ".join(parts)


def _verdict(cell: Cell) -> str:
    if cell.status is Status.FAILED:
        return "Failed"
    if cell.held:
        return "Held off the board on"
    return "Not accepted on" if cell.status is Status.NOT_ACCEPTED else "Not ranked on"
