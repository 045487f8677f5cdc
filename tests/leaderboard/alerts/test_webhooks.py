import hashlib
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.utils import timezone

from leaderboard import moderation
from leaderboard.alerts import alerts, webhooks
from leaderboard.alerts.models import Alert, Delivery, State, Webhook
from tests.leaderboard.alerts.runs import FAILS


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.posts.append((self.headers, body))
        if self.server.status is None:
            self.server.released.wait()
            return
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *args):
        pass


@pytest.fixture
def receiver(db, monkeypatch):
    """Answers with its `status`, or not at all if that is None."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status, server.released = [], 204, threading.Event()
        server.webhook = Webhook.objects.create(url=f"http://127.0.0.1:{server.server_port}/hook")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


def retry_now():
    Delivery.objects.exclude(due_at=None).update(due_at=timezone.now())
    webhooks.send_due()


def test_an_alert_is_posted_once_and_signed(receiver, trunk, settings):
    settings.ZOO_PUBLIC_URL = "https://zoo.example"
    bad = trunk.step()
    webhooks.send_due()
    trunk.add({"a": 1.2, "b": 2})
    retry_now()
    [(headers, body)] = receiver.posts
    signed = headers["X-Zoo-Timestamp"].encode() + b"." + body
    expected = hmac.new(receiver.webhook.secret.encode(), signed, hashlib.sha256).hexdigest()
    assert headers["X-Zoo-Signature"] == f"sha256={expected}"
    sent = json.loads(body)["alert"]
    assert sent["submission"] == bad.pk
    assert sent["url"] == f"https://zoo.example/alerts/{sent['id']}/"


def test_an_unconfirmed_alert_is_not_posted(receiver, trunk):
    trunk.repeat(5, {"a": 1}, analyse=False)
    trunk.add({"a": 2})
    assert Alert.objects.exists()
    assert not Delivery.objects.exists()


def test_an_alert_on_muted_cases_is_not_posted(receiver, trunk, account):
    trunk.add({"a": 1})
    alerts.decide(trunk.add({"a": FAILS}).alert, account, State.MUTED, "flaky")
    trunk.add({"a": 1})
    assert not trunk.add({"a": FAILS}).alert.deliveries.exists()


@pytest.mark.parametrize(("status", "error"), [(500, "500"), (302, "302"), (None, "timed out")])
def test_a_failed_post_is_tried_again_later(receiver, trunk, monkeypatch, status, error):
    receiver.status = status
    trunk.step()
    with monkeypatch.context() as patch:
        patch.setattr(webhooks, "TIMEOUT_S", 5 if status else 0.3)
        webhooks.send_due()
    webhooks.send_due()
    assert error in Delivery.objects.get(attempts=1, delivered_at=None).error
    receiver.status = 200
    retry_now()
    assert len(receiver.posts) == 2
    assert Delivery.objects.get(due_at=None).delivered_at


def test_a_post_is_given_up_in_the_end(receiver, trunk):
    receiver.status = 503
    trunk.step()
    for _ in range(12):
        retry_now()
    assert len(receiver.posts) == len(webhooks.RETRY_AFTER_S) + 1


def test_a_withdrawn_run_is_not_posted(receiver, trunk, account):
    moderation.withdraw(trunk.step(), account)
    webhooks.send_due()
    assert receiver.posts == []


def test_an_admin_sets_the_address_and_tries_it(receiver, admin_client):
    route = "/admin/history/webhook/"
    refused = admin_client.post(f"{route}add/", {"url": "ftp://127.0.0.1/", "secret": "s"})
    assert "Enter a valid URL" in refused.text
    action = {"action": "send_test", "_selected_action": receiver.webhook.pk}
    assert "delivered" in admin_client.post(route, action, follow=True).text
    assert json.loads(receiver.posts[0][1]) == {"event": "test"}
    assert admin_client.get("/admin/history/delivery/").status_code == 200
