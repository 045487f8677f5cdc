"""Accounts and uploads for the tests of the leaderboard.

pytest may load this file before Django is set up, so the fixtures import the models themselves.
"""

import json

import pytest
from django.test import Client

from tests.payloads import payload

PASSWORD = "a long pass phrase"


@pytest.fixture(autouse=True)
def _quick_settings(settings):
    # Otherwise each test client lists every static file, and each login takes 0.3 s.
    settings.WHITENOISE_AUTOREFRESH = True
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture
def account(db):
    from leaderboard.models.tokens import account_named

    return account_named("local")


@pytest.fixture
def token(account):
    """The secret of a token of `account`."""
    from leaderboard.models import Token

    return Token.objects.issue(account, "tests")[1]


@pytest.fixture
def api(token):
    """A client that sends the token."""
    return Client(headers={"Authorization": f"Bearer {token}"})


@pytest.fixture
def upload(db):
    """upload(by="local", **overrides of the payload) stores a document and returns its row."""
    from leaderboard.ingest.upload import ingest
    from leaderboard.models import Submission
    from leaderboard.models.tokens import account_named

    def store(by="local", **overrides):
        receipt = ingest(json.dumps(payload(**overrides)).encode(), account_named(by))
        return Submission.objects.get(pk=receipt.submission_id)

    return store


@pytest.fixture
def kernel_root(tmp_path, monkeypatch):
    """A folder on ZOO_KERNEL_PATH, for tests.leaderboard.boards.write_kernel."""
    monkeypatch.setenv("ZOO_KERNEL_PATH", str(tmp_path))
    return tmp_path


@pytest.fixture
def client_of(db):
    """client_of("bob") sends bob's token, and is logged in as bob."""
    from leaderboard.models import Token
    from leaderboard.models.tokens import account_named

    def make(name):
        account = account_named(name)
        secret = Token.objects.issue(account, "tests")[1]
        client = Client(headers={"Authorization": f"Bearer {secret}"})
        client.force_login(account)
        return client

    return make


@pytest.fixture
def post(client_of):
    """As `upload`, but over REST. Returns the answer, with its status."""

    def send(by="local", query="", **overrides):
        body = json.dumps(payload(**overrides))
        answer = client_of(by).post(f"/api/v1/submissions/{query}", body, "application/json")
        return {"status": answer.status_code, **answer.json()}

    return send


@pytest.fixture
def member(django_user_model):
    """An account with the password PASSWORD."""
    return django_user_model.objects.create_user("member", password=PASSWORD)


@pytest.fixture
def visitor(client, member):
    """A client that is logged in as `member`."""
    client.force_login(member)
    return client
