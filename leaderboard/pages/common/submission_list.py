"""Submissions as the rows of a table."""

from collections.abc import Sequence
from dataclasses import replace

from django.db.models import QuerySet

from leaderboard.models import Submission
from leaderboard.pages.common.colours import load_colours
from leaderboard.pages.common.measures import measure_of_run
from leaderboard.series.changes import Change, by_run
from leaderboard.series.scores import RunScore, scores_of
from leaderboard.web import cells, formats, links
from leaderboard.web.tables import Cell, Column, Mark, Table
from zoo.results import Status


def listed() -> QuerySet[Submission]:
    """Newest first, without the withdrawn."""
    runs = Submission.objects.with_names().active()
    return runs.defer("environment", "device_facts", "library_operations").order_by("-pk")


def outcome_marks(submission: Submission) -> list[Mark]:
    counts = {status: getattr(submission, f"{status}_count") for status in Status}
    marks = [
        mark._replace(text=f"{count:,} {mark.text}")
        for status, count in counts.items()
        if count and (mark := cells.status_mark(status))
    ]
    if submission.held_count:
        marks.append(cells.FLAGGED._replace(text=f"{submission.held_count:,} flagged"))
    if submission.mismatch:
        hint = "Checked against another reference or tolerance than the server's, so not ranked"
        marks.append(Mark(f"{submission.mismatch} problem", "warn", hint))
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
    is_unlisted = submission.dirty or bool(submission.withdrawn_at)
    cell = cells.commit_link(submission.commit_id, is_unlisted)
    about = ": ".join(filter(None, (submission.commit_author, submission.commit_subject)))
    return cell._replace(marks=marks, hint=about[:200])


def alert_cell(changes: Sequence[Change]) -> Cell:
    """From changes with the worst first."""
    if not (changes and (alert_id := changes[0].alert_id)):
        return Cell(None)
    state = changes[0].alert_state
    text = "alert" if state == "open" else state
    return Cell(alert_id, text, links.alert(alert_id), tone="bad" if state == "open" else "plain")


def score_cell(submission: Submission, score: RunScore | None) -> Cell:
    if not score:
        return Cell(None)
    text = measure_of_run(submission).show(score.score)
    if score.is_whole:
        return Cell(score.score, text, css="strong")
    hint = f"Over {formats.counted(score.case_count, 'case')}, and not all that are ranked"
    return Cell(score.score, f"({text})", css="quiet", hint=hint)


def change_cell(changes: Sequence[Change]) -> Cell:
    """The first of these stands for all of its kind."""
    if not changes:
        return Cell(None)
    worst = changes[0]
    count = sum(change.kind == worst.kind for change in changes)
    text = formats.change(worst.ratio) if worst.ratio else "fails"
    notes = [f"{count:,} cases"] * (count > 1) + ["over several steps"] * worst.is_total
    notes += ["unconfirmed"] * (not worst.confirmed)
    return Cell(
        worst.ratio,
        f"up to {text}" if count > 1 and worst.ratio else text,
        links.alert(worst.alert_id) if worst.alert_id else links.submission(worst.submission_id),
        css=f"change strong {'good' if worst.kind == 'faster' else 'bad'}",
        hint=f"In {formats.counted(count, 'case')}",
        note=", ".join(notes),
    )


def submissions_table(
    title: str, submissions: Sequence[Submission], actions: Sequence[Column[Submission]] = ()
) -> Table[Submission]:
    colours = load_colours({submission.kernel_id for submission in submissions})
    scores = scores_of(submissions)
    changes = by_run(Submission.objects.filter(pk__in=[run.pk for run in submissions]))

    def kernel(submission: Submission) -> Cell:
        board, name = submission.entry.board, submission.kernel.name
        href = links.board(name, board.device.name, board.timing)
        return Cell(name, href=None if submission.withdrawn_at else href, note=board.device.name)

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

    account: Column[Submission] = Column(
        "account", "Account", lambda s: s.account.get_username(), css="short minor"
    )
    columns: list[Column[Submission]] = [
        *actions,
        Column("submission", "Run", lambda s: cells.submission_cell(s.pk), css="tight"),
        Column("kernel", "Kernel", kernel, css="name short"),
        Column("implementation", "Implementation", implementation, css="name short"),
        Column("device", "Device", lambda s: s.entry.board.device.name, only="export"),
        Column("outcome", "Cases", outcome, only="page"),
        *map(count, Status),
        Column("commit", "Commit", commit_cell, css="mono"),
        Column("branch", "Branch", lambda s: s.branch, only="export"),
        cells.hide_uniform(account, submissions),
        Column("ran_at", "Ran (UTC)", lambda s: s.ran_at),
    ]
    figures: list[Column[Submission]] = [
        Column(
            "score",
            "Score",
            lambda s: score_cell(s, scores.get(s.pk)),
            formats.number,
            hint=cells.SCORE_HINT,
        ),
        Column(
            "change",
            "Change",
            lambda s: change_cell(changes[s.pk]),
            formats.change,
            hint="The largest lasting change in a case that began with this run",
        ),
        Column("alert", "", lambda s: alert_cell(changes[s.pk]), css="tight"),
    ]
    # Scripts may read an export by position, so there the figures come last.
    at = len(actions) + 4
    columns[at:at] = cells.hide_empty([replace(c, only="page") for c in figures], submissions)
    columns += [replace(c, title=c.title or "Alert", only="export") for c in figures]
    if any(submission.withdrawn_reason for submission in submissions):
        columns.append(Column("reason", "Reason", lambda s: s.withdrawn_reason, css="short"))
    empty = "No submission matches."
    return Table(
        "submissions", title, columns, submissions, empty=empty, css="dense", sortable=False
    )
