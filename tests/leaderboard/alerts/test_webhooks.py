import hashlib
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.utils import timezone

from leaderboard import moderation, ownership
from leaderboard.alerts import states, webhooks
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
    states.decide(trunk.add({"a": FAILS}).alert, account, State.MUTED, "flaky")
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


def act(admin_client, model, action):
    chosen = list(model.objects.values_list("pk", flat=True))
    route = f"/admin/history/{model._meta.model_name}/"
    return admin_client.post(
        route, {"action": action, "_selected_action": chosen}, follow=True
    ).text


@pytest.mark.parametrize(
    ("kernels", "is_sent"), [("nms, sax*", True), ("axpy", True), ("nms sax", False)]
)
def test_a_webhook_may_be_limited_to_some_kernels(receiver, trunk, kernels, is_sent):
    Webhook.objects.update(kernels=kernels)
    ownership.rename(trunk.add({"a": 1}, kernel_id="axpy").kernel, "saxpy")
    trunk.add({"a": FAILS})
    webhooks.send_due()
    assert len(receiver.posts) == is_sent


def test_a_test_post_is_a_delivery_that_is_tried_once_and_can_be_sent_again(receiver, admin_client):
    receiver.status = 500
    act(admin_client, Webhook, "send_test")
    retry_now()
    assert (len(receiver.posts), Delivery.objects.get().error) == (1, "answered 500")
    receiver.status = 200
    page = act(admin_client, Delivery, "send_again")
    webhooks.send_due()
    named = f"webhook {receiver.webhook.pk} (127.0.0.1:{receiver.server_port}/…hook)"
    assert all(words in page for words in ("Queued: 1", "test post", named))
    assert Delivery.objects.get().delivered_at


def test_send_again_says_what_it_cannot_send(receiver, trunk, admin_client, account):
    bad = trunk.step()
    webhooks.send_due()
    Webhook.objects.update(active=False)
    inactive = act(admin_client, Delivery, "send_again")
    Webhook.objects.update(active=True)
    moderation.withdraw(bad, account)
    retracted = act(admin_client, Delivery, "send_again")
    assert ("is not active" in inactive, "was retracted" in retracted) == (True, True)
    assert ("Queued" in inactive + retracted, Delivery.objects.get().due_at) == (False, None)


def test_an_admin_sets_the_address_and_tries_it(receiver, admin_client):
    route = "/admin/history/webhook/"
    refused = admin_client.post(f"{route}add/", {"url": "ftp://127.0.0.1/", "secret": "s"})
    assert "Enter a valid URL" in refused.text
    action = {"action": "send_test", "_selected_action": receiver.webhook.pk}
    assert "delivered" in admin_client.post(route, action, follow=True).text
    assert json.loads(receiver.posts[0][1]) == {"event": "test"}
    assert admin_client.get("/admin/history/delivery/").status_code == 200
