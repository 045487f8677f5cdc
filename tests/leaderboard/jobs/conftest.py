"""The queue with its real routes and rows. tests/system has it with a real broker and workers."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone


class Caller:
    """The API as a client with a token uses it."""

    def __init__(self, client):
        self.client = client

    def post(self, route, **content):
        return self.client.post(f"/api/v1/{route}/", content, content_type="application/json")

    def job(self, job_id):
        return self.client.get(f"/api/v1/jobs/{job_id}/").json()

    def announce(self, name="host/cuda:0", device="H100", **facts):
        facts = {"kind": "cuda", "kernels": {"nms": ["bitmask", "argmax"]}, **facts}
        return self.post("workers", name=name, device=device, **facts).json()["id"]

    def queue(self, **order):
        [job] = self.post("jobs", **{"kernel": "nms", "device": "H100", **order}).json()["jobs"]
        return job["id"]

    def claim(self, claim, worker=None):
        """The id of the job that the worker is given, if any."""
        answer = self.post("jobs/claim", worker=worker or self.announce(), claim=claim)
        assert answer.status_code in (200, 204), answer.text
        return answer.json()["id"] if answer.status_code == 200 else None

    def start(self, claim="first", **order):
        """A job that a worker has claimed."""
        worker, job_id = self.announce(), self.queue(**order)
        assert self.claim(claim, worker) == job_id
        return job_id


@pytest.fixture
def sent(settings, monkeypatch):
    """The messages that would have reached the broker, as (queue, arguments)."""
    from leaderboard.site.celery import app

    settings.CELERY_BROKER_URL = "redis://broker.invalid/0"
    messages = []
    connect = app.connection_for_write
    monkeypatch.setattr(app, "connection_for_write", lambda *_, **__: connect("memory://"))
    monkeypatch.setattr(
        app, "send_task", lambda _, args, **to: messages.append((to["queue"], args))
    )
    return messages


@pytest.fixture
def caller(api, sent):
    return Caller(api)


@pytest.fixture
def caller_as(db, sent):
    from leaderboard.models.tokens import Token, TokenRole, account_named

    def make(name, role=TokenRole.FLEET):
        secret = Token.objects.issue(account_named(name), "tests", role)[1]
        return Caller(Client(headers={"Authorization": f"Bearer {secret}"}))

    return make


@pytest.fixture
def stranger(caller_as):
    return caller_as("stranger")


@pytest.fixture
def wait(monkeypatch):
    """wait(seconds) moves the clock on, and runs the queue's chores."""
    from leaderboard.jobs.attempts import expire_leases
    from leaderboard.jobs.dispatch import send_owed

    def move(seconds):
        before = timezone.now
        monkeypatch.setattr(timezone, "now", lambda: before() + timedelta(seconds=seconds))
        expire_leases()
        send_owed()

    return move


@pytest.fixture
def fleet(caller_as, kernel_root):
    from leaderboard.models.tokens import TokenRole
    from tests.leaderboard.boards import write_kernel
    from tests.leaderboard.jobs.authors import Fleet

    (write_kernel(kernel_root, small=1000, large=4000) / "reference.py").touch()
    return Fleet(caller_as("fleet", TokenRole.TRUSTED))


@pytest.fixture
def ada(caller_as):
    from leaderboard.models.tokens import TokenRole

    return caller_as("ada", TokenRole.OWN)
