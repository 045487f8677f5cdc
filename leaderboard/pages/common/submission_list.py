"""Submissions as the rows of a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from django.db.models import F, FilteredRelation, Q, QuerySet, Subquery

from leaderboard.models import Submission
from leaderboard.models.submissions import SubmissionQuerySet
from leaderboard.pages.common.measures import measure_of_run
from leaderboard.series.run_changes import RunChange, changes_of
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
    cell = cells.commit_link(
        submission.commit_id, submission.dirty or bool(submission.withdrawn_at)
    )
    about = ": ".join(filter(None, (submission.commit_author, submission.commit_subject)))
    return cell._replace(marks=marks, hint=about[:200])


def with_alerts(runs: SubmissionQuerySet) -> QuerySet[Any]:
    """With what `alert_cell` reads. Alerts are a feature above the pages, so this goes by names."""
    own = FilteredRelation("alert", condition=Q(alert__retracted=False))
    return runs.alias(own=own).annotate(alert_pk=F("own__pk"), alert_state=F("own__state"))


def alert_cell(alert_id: int | None, state: str | None) -> Cell:
    if alert_id is None:
        return Cell(None)
    text = "alert" if state == "open" else state
    return Cell(alert_id, text, links.alert(alert_id), tone="bad" if state == "open" else "plain")


def score_cell(submission: Submission, change: RunChange) -> Cell:
    if not change.score:
        return Cell(None)
    text = measure_of_run(submission).show(change.score)
    if change.is_whole:
        return Cell(change.score, text, css="strong")
    hint = f"Over {formats.counted(change.case_count, 'case')}, and not all that are ranked"
    return Cell(change.score, f"({text})", css="quiet", hint=hint)


def run_change_cell(submission: Submission, change: RunChange) -> Cell:
    href = links.compare(change.previous_id, submission.pk) if change.previous_id else None
    cell = cells.change_cell(change.ratio, is_noise=change.is_noise, href=href)
    over = f"Against #{change.previous_id}, over {formats.counted(change.shared_count, 'case')}"
    why = "The same source and libraries" if change.is_same_code else cell.hint
    return cell._replace(hint=". ".join(filter(None, (why, over)))) if change.ratio else cell


def tick_column() -> Column[Submission]:
    def tick(submission: Submission) -> Cell:
        return Cell(submission.pk, f"Compare run {submission.pk}", tick="run")

    return Column("tick", "", tick, css="tight", only="page")


def submissions_table(
    title: str,
    submissions: Sequence[Submission],
    colours: Mapping[int, Mapping[str, int]],
    actions: Sequence[Column[Submission]] = (),
) -> Table[Submission]:
    # A run that was refused has no values to hold the next against.
    before = Submission.objects.before_outer().filter(accept=True, build_ok=True).in_order()
    facts = with_alerts(Submission.objects.filter(pk__in=[run.pk for run in submissions]))
    found = list(
        facts.annotate(previous=Subquery(before.reverse().values("pk")[:1])).values_list(
            "pk", "previous", "alert_pk", "alert_state"
        )
    )
    # A withdrawn run is no step in a history, and its values may be in another unit.
    withdrawn = {run.pk for run in submissions if run.withdrawn_at}
    changes = changes_of(submissions, {pk: old for pk, old, *_ in found if pk not in withdrawn})
    alerts = {pk: alert_cell(*alert) for pk, _, *alert in found}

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

    is_shared = len({submission.account_id for submission in submissions}) > 1
    columns: list[Column[Submission]] = [
        *actions,
        Column("submission", "Run", lambda s: cells.submission_cell(s.pk), css="tight"),
        Column("kernel", "Kernel", kernel, css="name short"),
        Column("implementation", "Implementation", implementation, css="name short"),
        Column("device", "Device", lambda s: s.entry.board.device.name, css="name short minor"),
        Column("outcome", "Cases", outcome, only="page"),
        *map(count, Status),
        Column("commit", "Commit", commit_cell, css="mono"),
        Column("branch", "Branch", lambda s: s.branch, only="export"),
        Column(
            "account",
            "Account",
            lambda s: s.account.get_username(),
            css="short minor",
            only=None if is_shared else "export",
        ),
        Column("ran_at", "Ran (UTC)", lambda s: s.ran_at),
    ]
    figures: list[Column[Submission]] = [
        Column(
            "score",
            "Score",
            lambda s: score_cell(s, changes[s.pk]),
            formats.number,
            hint="The geometric mean over the ranked cases",
        ),
        Column(
            "change",
            "Change",
            lambda s: run_change_cell(s, changes[s.pk]),
            formats.change,
            hint="Since the entry's run before it on the default branch",
        ),
        Column("alert", "", lambda s: alerts[s.pk], css="tight"),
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
