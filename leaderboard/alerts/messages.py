"""An alert in a few lines, for people to read in chat or mail."""

from leaderboard.alerts import alerts, bisecting
from leaderboard.alerts.chat import Escape, Message
from leaderboard.alerts.drift import drifts
from leaderboard.alerts.models import Alert, Finding
from leaderboard.models import Submission
from leaderboard.pages.common.measures import measure_of
from leaderboard.web import links
from zoo.errors import excerpt, some_of

_CASES_SHOWN = 3


def about(alert: Alert, origin: str, escape: Escape) -> Message:
    """No line begins with an uploader's text, which could make it a heading or a list."""

    def name(text: str, width: int = 60) -> str:
        return escape(excerpt(" ".join(text.split()), width))

    def commit(run: Submission) -> str:
        parts = [run.commit_id[:12], run.commit_subject, run.commit_author]
        return ", ".join(name(part) for part in parts if part) or f"run {run.pk}"

    def case(finding: Finding) -> str:
        title = name(finding.case.label or finding.case.name)
        if not (finding.ratio and finding.before and finding.after):
            return f"• {title} fails: {name(alerts.reason_for(finding, alert), 100)}"
        show = measure_of(run.kernel).show
        change = f"from {show(finding.before)} to {show(finding.after)}"
        return f"• {title} is {alerts.slowdown(finding.ratio)}, {change}"

    run, worst = alert.submission, list(alerts.findings().filter(alert=alert)[:_CASES_SHOWN])
    entry = f"{name(run.entry.implementation)} by {name(run.account.username)}"
    lines = [f"In {entry}, on {name(run.entry.board.device.name)}:", *map(case, worst)]
    if more := alert.slower_count + alert.failed_count - len(worst):
        lines.append(f"• and {more:,} more")
    if drift := drifts([alert]).get(alert.pk):
        lines.append(f"A drift: with this one, {alerts.total(drift)}")
    lines += [f"First bad: {commit(run)}", f"Last good: {commit(alert.previous)}"]
    if changes := [change.what for change in alerts.environment_changes(alert)]:
        lines.append(f"Also changed: {name(some_of(changes), 100)}")
    # The other kind of line needs the explanation on the alert's page.
    if bisecting.can_run_again(run) and (line := bisecting.command(alert, next(iter(worst), None))):
        lines.append(f"To find the commit: {escape(line)}")
    title = f"Alert {alert.pk}, {name(run.kernel.name)}: {alerts.summary(alert)}"
    return Message(title, origin + alerts.address(alert.pk), lines)


def test(origin: str, escape: Escape) -> Message:
    return Message(
        "A test from Kernel Zoo", origin + links.page("alerts"), ["Alerts will come here."]
    )
