"""Sending alerts to the addresses that admins have set, and again until they arrive."""

import hmac
import json
import time
import urllib.request
from datetime import timedelta
from functools import partial
from http.client import HTTPException

from django.conf import settings
from django.utils import timezone

from leaderboard.alerts import alerts, bisecting, chat, serializers
from leaderboard.alerts.alerts import drifts
from leaderboard.alerts.chat import Escape, Message
from leaderboard.alerts.models import Alert, Delivery, Finding, State, Webhook
from leaderboard.models import Submission
from leaderboard.pages.common.measures import measure_of
from leaderboard.web import formats, links
from zoo.errors import excerpt, some_of

TIMEOUT_S = 5.0
RETRY_AFTER_S = (10, 60, 300, 1800, 2 * 3600, 6 * 3600, 24 * 3600)
# Other background work waits meanwhile, so what is left goes in the next pass.
_PASS_S = 2.0
_MOST_IN_A_PASS = 100
_CASES_SHOWN = 3


def announce(alert: Alert) -> None:
    """Call this in the transaction that raises the alert, so that no post is lost."""
    if alert.state == State.OPEN:
        active, kernel = Webhook.objects.filter(active=True), alert.submission.kernel
        deliveries = [Delivery(webhook=each, alert=alert) for each in active if each.wants(kernel)]
        Delivery.objects.bulk_create(deliveries, ignore_conflicts=True)


def send_test(webhook: Webhook) -> str:
    """At once, and recorded like any other post. Returns what went wrong, or nothing."""
    delivery = Delivery.objects.create(webhook=webhook, due_at=None)
    _attempt(delivery)
    delivery.refresh_from_db()
    return delivery.error


def send_due() -> None:
    due = Delivery.objects.filter(due_at__lte=timezone.now(), webhook__active=True)
    stop_at = time.monotonic() + _PASS_S
    for delivery in due.select_related("webhook").order_by("due_at", "pk")[:_MOST_IN_A_PASS]:
        if time.monotonic() > stop_at:
            return
        _attempt(delivery)


def sign(secret: str, timestamp: str, body: bytes) -> str:
    return "sha256=" + hmac.digest(secret.encode(), f"{timestamp}.".encode() + body, "sha256").hex()


def post(webhook: Webhook, content: dict[str, object]) -> str:
    """What went wrong, or nothing."""
    body, timestamp = json.dumps(content, allow_nan=False).encode(), str(int(time.time()))
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "kernel-zoo",
        "X-Zoo-Timestamp": timestamp,
        "X-Zoo-Signature": sign(webhook.secret, timestamp, body),
    }
    # With these handlers alone, no redirect is followed and no other scheme is opened.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    try:
        request = urllib.request.Request(webhook.url, body, headers)
        with opener.open(request, timeout=TIMEOUT_S) as answer:
            return "" if 200 <= answer.status < 300 else f"answered {answer.status}"
    except (OSError, HTTPException, ValueError) as error:
        return excerpt(str(getattr(error, "reason", error)), 200) or type(error).__name__


def _attempt(delivery: Delivery) -> None:
    row = Delivery.objects.filter(pk=delivery.pk)
    attempts = delivery.attempts
    # The claim also books the retry, in case this process dies before it knows the answer.
    pause_s = RETRY_AFTER_S[min(attempts, len(RETRY_AFTER_S) - 1)]
    retry_at = timezone.now() + timedelta(seconds=pause_s)
    if not row.filter(attempts=attempts).update(attempts=attempts + 1, due_at=retry_at):
        return
    alert = alerts.listed().filter(pk=delivery.alert_id).first() if delivery.alert_id else None
    if delivery.alert_id and alert is None:
        row.update(due_at=None, error="not sent: the alert was retracted")
    elif error := _send(delivery.webhook, alert):
        is_retried = alert and attempts < len(RETRY_AFTER_S)
        row.update(due_at=retry_at if is_retried else None, error=error)
    else:
        row.update(due_at=None, delivered_at=timezone.now(), error="")


def _send(webhook: Webhook, alert: Alert | None) -> str:
    """With no alert, a test."""
    origin = settings.ZOO_PUBLIC_URL
    if webhook.service:
        write = partial(_about, alert, origin) if alert else partial(_test, origin)
        return chat.send(webhook.url, write)
    if alert is None:
        return post(webhook, {"event": "test"})
    [described] = serializers.describe([alert], origin)
    return post(webhook, {"event": "alert", "alert": described})


def _about(alert: Alert, origin: str, escape: Escape) -> Message:
    """For chat or mail. No line begins with an uploader's text, which could make it a heading."""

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
        return f"• {title} is {formats.slowdown(finding.ratio)}, {change}"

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
    return Message(title, origin + links.alert(alert.pk), lines)


def _test(origin: str, escape: Escape) -> Message:
    address = origin + links.page("alerts")
    return Message("A test from Kernel Zoo", address, ["Alerts will come here."])
