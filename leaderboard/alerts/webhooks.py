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

from leaderboard.alerts import alerts, chat, messages, serializers
from leaderboard.alerts.models import Alert, Delivery, State, Webhook
from zoo.errors import excerpt

TIMEOUT_S = 5.0
RETRY_AFTER_S = (10, 60, 300, 1800, 2 * 3600, 6 * 3600, 24 * 3600)
# Other background work waits meanwhile, so what is left goes in the next pass.
_PASS_S = 2.0
_MOST_IN_A_PASS = 100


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
        with opener.open(
            urllib.request.Request(webhook.url, body, headers), timeout=TIMEOUT_S
        ) as answer:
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
        write = partial(messages.about, alert, origin) if alert else partial(messages.test, origin)
        return chat.send(webhook.url, write)
    if alert is None:
        return post(webhook, {"event": "test"})
    [described] = serializers.describe([alert], origin)
    return post(webhook, {"event": "alert", "alert": described})
