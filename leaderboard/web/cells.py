"""Cells and labels that several pages show alike."""

from collections.abc import Sequence
from dataclasses import replace

from leaderboard.web import links
from leaderboard.web.tables import Cell, Column, Item, Mark, Tone
from zoo.results import Status

SYNCHRONIZES = Mark(
    "synchronises", "warn", "Waits for the device, so its time includes launch delay"
)
SCORE_HINT = "The geometric mean over the ranked cases, or the time of all of a model's calls"
LIBRARY_ONLY = Mark("library only", "info", "PyTorch's operations do all of its work")
FLAGGED = Mark(
    "flagged", "bad", "A time is far below an empty call's, or beats the device's peak bandwidth"
)
WAITING = Mark("waiting", "warn", "Counts towards ranks once the kernel's owner promotes it")

_TONES: dict[str, Tone] = {
    Status.PASSED: "good",
    Status.NOT_ACCEPTED: "warn",
    Status.FAILED: "bad",
    Status.UNCHECKED: "info",
    Status.SKIPPED: "plain",
}


def status_mark(status: str) -> Mark:
    return Mark(status.replace("_", " "), _TONES[status])


def status_cell(status: str, held: bool = False) -> Cell:
    mark = status_mark(status)
    return Cell(str(status), mark.text, tone=mark.tone, marks=[FLAGGED] if held else ())


def hash_cell(digest: str, href: str | None = None) -> Cell:
    return Cell(digest or None, digest.removeprefix("sha256:")[:8], href if digest else None)


def commit_link(commit_id: str, dirty: bool = False) -> Cell:
    """A run of uncommitted code is not on its commit's page."""
    return hash_cell(commit_id, None if dirty else links.page("commit", id=commit_id))


def submission_cell(submission_id: int) -> Cell:
    return Cell(submission_id, f"#{submission_id}", links.submission(submission_id))


def hide_empty(columns: Sequence[Column[Item]], items: Sequence[Item]) -> list[Column[Item]]:
    """Columns with no value leave the page. Exports keep them, so that scripts can rely on them."""
    filled = [(c, any(c.cell(item).value not in (None, "") for item in items)) for c in columns]
    return [
        column if is_filled else replace(column, only="export")
        for column, is_filled in filled
        if is_filled or column.only != "page"
    ]


def hide_uniform(column: Column[Item], items: Sequence[Item]) -> Column[Item]:
    """It leaves the page unless it tells some of the items apart."""
    is_mixed = len({column.cell(item).value for item in items}) > 1
    return column if is_mixed else replace(column, only="export")
