import json

import pytest
from django.test import Client

from tests.payloads import payload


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
