"""Submissions as the rows of a table."""

from collections.abc import Mapping, Sequence

from django.db.models import QuerySet

from leaderboard.models import Submission
from leaderboard.models.submissions import SubmissionQuerySet
from leaderboard.web import cells, formats, links
from leaderboard.web.tables.model import Cell, Column, Mark, Table
from zoo.results import Status


def with_names() -> SubmissionQuerySet:
    return Submission.objects.select_related("kernel", "account", "entry__board__device")


def listed() -> QuerySet[Submission]:
    """Newest first, without the withdrawn."""
    return (
        with_names().filter(withdrawn_at=None).defer("environment", "device_facts").order_by("-pk")
    )


def outcome_marks(submission: Submission) -> list[Mark]:
    counts = {status: getattr(submission, f"{status}_count") for status in Status}
    marks = [
        mark._replace(text=f"{count:,} {mark.text}")
        for status, count in counts.items()
        if count and (mark := cells.status_mark(status))
    ]
    if submission.held_count:
        marks.append(cells.FLAGGED._replace(text=f"{submission.held_count:,} flagged"))
    reason = submission.accept_reason[:200]
    if not submission.build_ok:
        marks.append(Mark("did not build", "bad", reason))
    elif not submission.accept and not (submission.failed_count or submission.not_accepted_count):
        marks.append(Mark("not accepted", "warn", reason))
    return marks or [Mark("no cases")]


def commit_cell(submission: Submission) -> Cell:
    marks = [Mark(submission.branch[:40], "info")] if submission.branch_key else []
    if submission.dirty:
        marks.append(Mark("modified", hint="The code had uncommitted changes"))
    cell = cells.hash_cell(submission.commit_id, links.web_address(submission.commit_url))
    about = ": ".join(filter(None, (submission.commit_author, submission.commit_subject)))
    return cell._replace(marks=marks, hint=about[:200])


def submissions_table(
    title: str,
    submissions: Sequence[Submission],
    colours: Mapping[int, Mapping[str, int]],
    actions: Sequence[Column[Submission]] = (),
) -> Table[Submission]:
    def kernel(submission: Submission) -> Cell:
        board, name = submission.entry.board, submission.kernel.name
        href = links.board(name, board.device.name, board.timing)
        return Cell(name, href=None if submission.withdrawn_at else href)

    def implementation(submission: Submission) -> Cell:
        name, account = submission.entry.implementation, submission.account.get_username()
        href = links.implementation(submission.kernel.name, name, account)
        colour = colours[submission.kernel_id].get(name)
        return Cell(name, href=None if submission.withdrawn_at else href, colour=colour)

    def outcome(submission: Submission) -> Cell:
        first, *rest = marks = outcome_marks(submission)
        summary = ", ".join(mark.text for mark in marks)
        return Cell(summary, first.text, tone=first.tone, marks=rest, hint=first.hint)

    def count(status: Status) -> Column[Submission]:
        title = cells.status_mark(status).text.capitalize()
        key = f"{status}_count"
        return Column(key, title, lambda s: int(getattr(s, key)), formats.count, only="export")

    columns: list[Column[Submission]] = [
        *actions,
        Column("submission", "Run", lambda s: cells.submission_cell(s.pk), css="tight"),
        Column("kernel", "Kernel", kernel, css="name short"),
        Column("implementation", "Implementation", implementation, css="name short"),
        Column("device", "Device", lambda s: s.entry.board.device.name, css="name short"),
        Column("outcome", "Cases", outcome, only="page"),
        *map(count, Status),
        Column("commit", "Commit", commit_cell, css="mono"),
        Column("branch", "Branch", lambda s: s.branch, only="export"),
        Column("account", "Account", lambda s: s.account.get_username(), css="short"),
        Column("ran_at", "Ran (UTC)", lambda s: s.ran_at),
    ]
    if any(submission.withdrawn_reason for submission in submissions):
        columns.append(Column("reason", "Reason", lambda s: s.withdrawn_reason, css="short"))
    empty = "No submission matches."
    return Table(
        "submissions", title, columns, submissions, empty=empty, css="dense", sortable=False
    )
