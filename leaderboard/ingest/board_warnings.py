"""Why a run that was just stored is not what the default board shows."""

from collections.abc import Iterator

from leaderboard.models import Board, CaseState, Kernel, Submission, Version
from leaderboard.models.versions import NEWEST_FIRST, read_cells
from zoo.errors import excerpt, some_of
from zoo.results import Status


def board_warnings(kernel: Kernel, submission: Submission) -> Iterator[str]:
    if submission.branch_key:
        yield _on_branch(kernel, submission)
    else:
        yield from _other_timing(kernel, submission)
        yield from _untimed_commit(submission)
        yield from () if submission.mismatch else _other_version(kernel, submission)


def _on_branch(kernel: Kernel, submission: Submission) -> str:
    if submission.dirty:
        return (
            f'Its code is not committed, so it is kept as "{excerpt(submission.branch)}" and moves '
            "no board. To put it on the board, commit it to the default branch or give "
            "--branch main."
        )
    warning = f'It is on the branch "{excerpt(submission.branch)}", so it moves no board.'
    same_run = submission.entry.submissions.active().filter(
        branch_key="", ran_at=submission.ran_at, commit_id=submission.commit_id
    )
    if copy := same_run.first():
        return (
            f"{warning} The same run is on the default branch as submission {copy.pk}, which "
            "stays ranked until you withdraw it."
        )
    if kernel.submissions.active().filter(branch_key="").exists():
        return warning
    return (
        f"{warning} This kernel has no run on its default branch, so its board is empty. If this "
        "branch is your trunk, make it the default branch on the kernel's Settings page."
    )


def _untimed_commit(submission: Submission) -> Iterator[str]:
    """Only where the others have times, as a history without any is in the order of its runs."""
    if submission.commit_id and not (submission.commit_time or submission.dirty):
        timed = submission.entry.submissions.active().filter(commit_time__isnull=False)
        if submission.placed_at == submission.dated_at and timed.exists():
            yield (
                "Unlike this entry's other runs it has no commit time, so it goes by when it ran. "
                "If it is an older commit, upload it again with commit.time or --commit-time."
            )


def _other_timing(kernel: Kernel, submission: Submission) -> Iterator[str]:
    board = submission.entry.board
    if kernel.boards.filter(device=board.device_id).exclude(pk=board.pk).exists():
        boards = (each for each, _ in Board.objects.with_entry_counts(kernel))
        default, *others = (each for each in boards if each.device_id == board.device_id)
        runs = Submission.objects.active().filter(entry__board=board, branch_key="")
        if default == board and others and not runs.exclude(pk=submission.pk).exists():
            yield (
                f'It begins a board for the timing "{excerpt(board.timing)}", which is now this '
                "device's default. If that is a mistake, withdraw the run."
            )
        elif default != board:
            yield (
                f'It is timed by "{excerpt(board.timing)}", so it is not on the default board of '
                f'this device, which is timed by "{excerpt(default.timing)}". The kernel\'s owner '
                "can choose the default timing on its Settings page."
            )


def _other_version(kernel: Kernel, submission: Submission) -> Iterator[str]:
    live = Version.objects.filter(entry=submission.entry_id, branch_key="", live=True)
    live = live.filter(mismatch="", is_failed_try=False)
    if not (versions := list(live.order_by(*NEWEST_FIRST))):
        return
    newest, *older = versions
    if newest.placed_at > submission.placed_at:
        is_same = newest.source_hash and newest.source_hash == submission.source_hash
        if submission.commit_id and newest.dated_at < submission.dated_at and not is_same:
            advice = (
                " That run has no commit time, and goes by when it ran. If it is the older, upload "
                "it again with its commit's time."
            ) * bool(submission.commit_time and not newest.submission.commit_time)
            yield f"It goes before {_label(newest)} in the history, so that stays newest.{advice}"
    elif older and newest.submission_id == submission.pk:
        names = kernel.cases.filter(state=CaseState.RANKED).titles()

        def ran(version: Version) -> set[int]:
            cells = read_cells(version.cells).items()
            return {pk for pk, cell in cells if pk in names and cell.status is not Status.SKIPPED}

        shown = max([newest, *older], key=lambda version: len(ran(version)))
        if shown is not newest:
            lacking = ran(shown) - ran(newest)
            yield (
                f"The board still shows an older version, {_label(shown)}, as this one lacks "
                f"{some_of([name for pk, name in names.items() if pk in lacking])}. If the suite "
                "has changed, the kernel's owner can upload with --adopt-cases, or adopt this run "
                "on the kernel's Settings page."
            )


def _label(version: Version) -> str:
    commit = f" (commit {excerpt(version.commit_id[:12])})" if version.commit_id else ""
    return f"submission {version.submission_id}{commit}"
