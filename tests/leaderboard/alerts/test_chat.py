"""Alerts as messages. Every request goes to a receiver on loopback, whatever host it names."""

import email
import email.policy
import json
import re
import socketserver
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command
from requests.adapters import HTTPAdapter

from leaderboard.alerts import chat, webhooks
from leaderboard.alerts.models import Delivery, Webhook
from tests.leaderboard.alerts.runs import FAILS, commit_of

ADDRESSES = {
    "Slack": "https://hooks.slack.com/services/T000/B000/SECRETaaaa",
    "Teams": "https://a.environment.api.powerplatform.com:443/powerautomate/automations/direct/"
    "workflows/0123aaaa/triggers/manual/paths/invoke?api-version=1&sv=1.0&sig=SECRET",
    "Discord": "https://discord.com/api/webhooks/123/SECRETaaaa",
    "e-mail": "mailto://127.0.0.1:{port}?from=zoo@example.com&to=team@example.com",
}
HOSTILE = "@everyone <!here> <@&1> <at>x</at>\r\nBcc: [a](http://b) *c* {{"


class Post(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append((self.path, body))
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *args):
        pass


class Mail(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        while (line := self.rfile.readline().upper()) and not line.startswith(b"QUIT"):
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(
                    email.message_from_bytes(data, policy=email.policy.default)
                )
            self.wfile.write(b"250 ok\r\n")
        self.wfile.write(b"221 bye\r\n")


@pytest.fixture(autouse=True)
def receiver(db, monkeypatch, settings):
    settings.ZOO_PUBLIC_URL = "https://zoo.example"
    with ExitStack() as stack:
        web = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Post))
        mail = stack.enter_context(socketserver.TCPServer(("127.0.0.1", 0), Mail))
        web.posts, web.status, web.mails = [], 200, []
        mail.mails, web.mail_port = web.mails, mail.server_address[1]
        for server in (web, mail):
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
        send = HTTPAdapter.send

        def send_to_loopback(adapter, request, **options):
            host = urlsplit(request.url).hostname
            request.url = f"http://127.0.0.1:{web.server_port}/{host}{request.path_url}"
            return send(adapter, request, **options | {"proxies": {}})

        monkeypatch.setattr(HTTPAdapter, "send", send_to_loopback)
        monkeypatch.setattr(webhooks, "post", lambda *_: pytest.fail("it was sent as JSON"))
        yield web


def add(service, receiver):
    return Webhook.objects.create(url=ADDRESSES[service].format(port=receiver.mail_port))


def received(service, receiver):
    """The one message's title and text, as they were sent."""
    if service == "e-mail":
        [mail] = receiver.mails
        assert (mail["To"], mail["Bcc"]) == ("team@example.com", None)
        assert mail.get_content_type() == "text/plain"
        return mail["Subject"], mail.get_content()
    [(path, body)] = receiver.posts
    assert path.startswith(f"/{urlsplit(ADDRESSES[service]).hostname}/")
    assert "SECRET" in path
    assert "apprise" not in json.dumps(body).lower()
    if service == "Slack":
        assert body["mrkdwn"] is False
        return body["attachments"][0]["title"], body["attachments"][0]["text"]
    if service == "Teams":
        card = body["attachments"][0]["content"]
        assert "entities" not in card["msteams"]
        assert card["body"][-1]["wrap"]
        return [block["text"] for block in card["body"]]
    assert len(body["content"]) <= 2000
    return body["content"].split("\r\n", 1)


@pytest.mark.parametrize("service", ADDRESSES)
def test_an_alert_arrives_as_a_message(service, receiver, trunk):
    add(service, receiver)
    details = {"commit": {"subject": "Tile by 32"}, "environment": {"source_file": "ops/mine.py"}}
    alert = trunk.step(**details).alert
    webhooks.send_due()
    assert Delivery.objects.get().delivered_at
    title, text = received(service, receiver)
    text = text.replace("\\", "")
    assert re.fullmatch(rf"Alert {alert.pk}, saxpy: 1 case is \d\d\.\d% slower", title)
    assert f"https://zoo.example/alerts/{alert.pk}/" in text.splitlines()[0]
    assert re.search(r"• a is \d\d\.\d% slower, from [\d.]+ .s to 1.\d+ ms", text)
    assert f"First bad: {commit_of(6)[:12]}, Tile by 32" in text
    assert "git bisect run kernel-zoo run_benchmarks --kernel saxpy" in text


@pytest.mark.parametrize("start", ["discord.com/api", "canary.discord.com/api/v10"])
def test_an_alert_for_a_discord_thread_goes_to_that_thread(start, receiver, trunk):
    url = f"https://{start}/webhooks/123/SECRET?thread_id=456"
    chat.validate_address(url)
    Webhook.objects.create(url=url)
    trunk.step()
    webhooks.send_due()
    [(path, body)] = receiver.posts
    assert path == "/discord.com/api/webhooks/123/SECRET?thread_id=456"
    assert "slower" in body["content"]


def test_teams_gets_a_bare_ampersand_as_it_is_and_no_entity(receiver):
    def write(escape):
        return chat.Message("t", "https://zoo.example", [escape("a && b &lt; &#60;")])

    assert chat.send(ADDRESSES["Teams"], write) == ""
    assert received("Teams", receiver)[1].endswith(r"a && b &amp;lt; &\#60;")


@pytest.mark.parametrize("service", ADDRESSES)
def test_an_uploaders_text_stays_text(service, receiver, trunk):
    add(service, receiver)
    names = {"implementation": {"name": HOSTILE}, "device": {"name": HOSTILE}}
    trunk.add(dict.fromkeys("abcd", 1), **names)
    trunk.add(
        {case: FAILS | {"error": HOSTILE * 9} for case in "abcd"},
        commit={"subject": HOSTILE, "author": "*" * 500},
        environment={HOSTILE: "1", "source_file": "*" * 999},
        **names,
    )
    webhooks.send_due()
    _, text = received(service, receiver)
    assert "• and 1 more" in text
    assert not re.search("^Bcc", text, re.MULTILINE)
    active = {
        "Slack": r"<|@\w|http://",
        "Teams": r"<|@\w|http://|\{\{|(?<!\\)(\*|\[a)",
        "Discord": r"@[\w&]|http://|(?<!\\)[*\[<]",
        "e-mail": "\u200b",
    }
    assert "everyone" in text
    assert not re.search(active[service], text)


@pytest.mark.parametrize("status", [400, 307])
def test_a_refused_message_is_tried_again_and_its_error_holds_no_secret(receiver, trunk, status):
    add("Discord", receiver)
    receiver.status = status
    trunk.step()
    webhooks.send_due()
    delivery = Delivery.objects.get(delivered_at=None, due_at__isnull=False)
    assert (str(status) in delivery.error, "SECRET" in delivery.error) == (True, False)
    assert len(receiver.posts) == 1


def test_a_mail_that_fails_says_why_without_its_password(receiver):
    url = ADDRESSES["e-mail"].format(port=receiver.mail_port)
    for scheme, cause in [("mailtos", "STARTTLS"), ("mailto", "AUTH")]:
        webhook = Webhook.objects.create(url=url.replace("mailto://", f"{scheme}://me:SECRET@"))
        error = webhooks.send_test(webhook)
        assert f"{cause} extension not supported" in error
        assert "SECRET" not in error


@pytest.mark.parametrize(
    ("url", "service"),
    [
        ("https://hooks.slack.com/services/T000/B000", "Slack"),
        ("https://team.slack.com/archives/C000", "Slack"),
        ("https://discord.com/api/webhooks/123", "Discord"),
        ("https://discord.com/channels/1/2", "Discord"),
        (ADDRESSES["Teams"].partition("/triggers")[0], "Teams"),
        (ADDRESSES["Teams"].partition("?")[0], "Teams"),
        (ADDRESSES["Teams"].partition("&sig")[0], "Teams"),
        ("https://team.webhook.office.com/webhookb2/1", "Teams"),
    ],
)
def test_part_of_a_chat_address_is_refused(url, service):
    with pytest.raises(ValidationError, match=f"not a whole address for {service}"):
        chat.validate_address(url)


@pytest.mark.parametrize(
    "url",
    [
        "https://notslack.com/services/T000",
        "https://a.logic.azure.com/workflows/1/triggers/request/paths/invoke?sig=SECRET",
    ],
)
def test_another_receiver_is_not_taken_for_chat(url):
    chat.validate_address(url)
    assert chat.service_of(url) is None


def test_an_admin_adds_a_channel_and_tries_it(receiver, admin_client):
    route = "/admin/history/webhook/"

    def save(url, **more):
        fields = {"url": url, "secret": "s", **more}
        return admin_client.post(f"{route}add/", fields, follow=True).text

    assert "not a whole address for Discord" in save("discord://123")
    assert "not a whole address for e-mail" in save("mailto://127.0.0.1?from=a@b.example&to=team")
    assert "Enter a valid URL" in save("syslog://")
    assert "JSON needs an http" in save("slack://T0/B0/C0", always_json="on")
    page = save(ADDRESSES["Slack"], kernels="nms gem*")
    assert "No kernel matches &quot;gem*&quot;" in page
    assert ("Slack messages" in page, "SECRET" in page) == (True, False)
    action = {"action": "send_test", "_selected_action": Webhook.objects.get().pk}
    assert "delivered" in admin_client.post(route, action, follow=True).text
    assert received("Slack", receiver)[0] == "A test from Kernel Zoo"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (ADDRESSES["Slack"], "hooks.slack.com/…aaaa"),
        (ADDRESSES["Teams"], "a.environment.api.powerplatform.com:443/…aaaa"),
        ("discord://123/SECRETaaaa", "discord://…aaaa"),
        ("https://me:SECRET@ci.example?token=SECRET", "ci.example"),
        ("mailtos://me:SECRET@mail.example?to=a@example.com", "e-mail to a@example.com"),
        ("mailtos://me:SE%2FCRET@mail.example/a@example.com", "e-mail to a@example.com"),
    ],
)
def test_an_address_is_named_without_its_secret(url, shown):
    assert chat.shorten(url) == shown


@pytest.mark.django_db(transaction=True)
def test_a_workflow_that_got_json_before_the_upgrade_still_does(receiver):
    for service in ("Slack", "Teams"):
        add(service, receiver)
    call_command("migrate", "history", "0001", verbosity=0)
    call_command("migrate", verbosity=0)
    assert [each.service for each in Webhook.objects.order_by("pk")] == ["Slack", None]
