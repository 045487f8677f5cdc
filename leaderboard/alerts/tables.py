"""Alerts and their cases as the rows of tables."""

from collections.abc import Sequence

from leaderboard.alerts import alerts
from leaderboard.alerts.drift import drifts
from leaderboard.alerts.models import Alert, Finding, State
from leaderboard.pages.common.measures import measure_of
from leaderboard.web import cells, formats, links
from leaderboard.web.tables import Cell, Column, Mark, Table, Tone
from zoo.compare.model import Difference

_TONES: dict[str, Tone] = {
    State.OPEN: "bad",
    State.ACCEPTED: "good",
    State.MUTED: "plain",
    State.FIXED: "good",
}
_UNCONFIRMED = Mark("unconfirmed", "warn", "Too few runs show it so far")


def state_marks(alert: Alert) -> list[Mark]:
    if alert.retracted:
        return [Mark("retracted")]
    state = Mark(alert.state, _TONES[alert.state], alert.reason[:200])
    return [state] if alert.confirmed else [state, _UNCONFIRMED]


def alerts_table(rows: Sequence[Alert], empty: str) -> Table[Alert]:
    by_alert = drifts(rows)

    def what(alert: Alert) -> Cell:
        changed = [change.what[:30] for change in alerts.environment_changes(alert)]
        more = f" and {len(changed) - 3} more" if len(changed) > 3 else ""
        note = f"also changed: {', '.join(changed[:3])}{more}" if changed else ""
        if drift := by_alert.get(alert.pk):
            note = "; ".join(filter(None, [f"a drift: {alerts.total(drift)}", note]))
        return Cell(alerts.summary(alert), href=alerts.address(alert.pk), note=note)

    def state(alert: Alert) -> Cell:
        first, *rest = state_marks(alert)
        return Cell(alert.state, tone=first.tone, hint=first.hint, marks=rest)

    def kernel(alert: Alert) -> Cell:
        board, name = alert.submission.entry.board, alert.submission.kernel.name
        return Cell(name, href=links.board(name, board.device.name, board.timing))

    def commit(alert: Alert) -> Cell:
        run = alert.submission
        about = ", ".join(filter(None, (run.commit_subject[:60], run.commit_author[:40])))
        return cells.commit_link(run.commit_id)._replace(note=about)

    name = "name short"
    columns: list[Column[Alert]] = [
        Column("alert", "Alert", lambda a: Cell(a.pk, f"#{a.pk}"), css="tight minor"),
        Column("summary", "What happened", what, css="prose reason"),
        Column("state", "State", state),
        Column("kernel", "Kernel", kernel, css=name),
        Column(
            "implementation",
            "Implementation",
            lambda a: a.submission.entry.implementation,
            css=name,
        ),
        Column("device", "Device", lambda a: a.submission.entry.board.device.name, css=name),
        Column("commit", "First bad commit", commit, css="mono described"),
        Column("ran_at", "Ran (UTC)", lambda a: a.submission.ran_at, css="minor"),
        Column("submission", "Run", lambda a: a.submission_id, only="export"),
        Column("worst_ratio", "Worst", lambda a: a.worst_ratio, formats.factor, only="export"),
        Column("reason", "Reason", lambda a: a.reason, only="export"),
    ]
    return Table("alerts", "Newest first", columns, rows, empty=empty, sortable=False)


def cases_table(alert: Alert) -> Table[Finding]:
    kernel, board = alert.submission.kernel, alert.submission.entry.board
    show = measure_of(kernel).show

    def case(finding: Finding) -> Cell:
        href = links.case(kernel.name, finding.case.name, board.device.name, board.timing)
        return Cell(finding.case.name, finding.case.label or None, f"{href}#history-chart")

    def verdict(finding: Finding) -> Cell:
        return Cell(finding.kind, tone="bad", marks=[] if finding.confirmed else [_UNCONFIRMED])

    columns: list[Column[Finding]] = [
        Column("case", "Case", case, css="name"),
        Column("verdict", "Verdict", verdict),
        Column("ratio", "Ratio", lambda f: f.ratio, formats.factor, hint="Above 1 is slower"),
        Column("before", "Before", lambda f: f.before, show, hint="The level of the runs before"),
        Column("after", "After", lambda f: f.after, show, hint="The level from this run on"),
        Column("reason", "Reason", lambda f: alerts.reason_for(f, alert), css="prose"),
    ]
    rows = list(alerts.findings().filter(alert=alert))
    return Table("cases", "Cases", cells.hide_empty(columns, rows), rows, empty="None is left.")


def environment_table(alert: Alert) -> Table[Difference]:
    columns: list[Column[Difference]] = [
        Column("name", "Name", lambda change: change.what, css="name tight"),
        Column("before", "Before", lambda change: change.base, css="name short"),
        Column("after", "After", lambda change: change.new, css="name short"),
    ]
    rows = alerts.environment_changes(alert)
    empty = "Nothing that the two runs recorded."
    return Table("environment", "What changed in the environment", columns, rows, empty=empty)
