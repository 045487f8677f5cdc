import json
import urllib.request
from datetime import timedelta

from django.utils import timezone

from leaderboard.models import Submission, Token
from leaderboard.site.local_server import local_server
from tests.payloads import payload


def test_a_command_uploads_without_a_server_and_leaves_no_token(transactional_db):
    killed_command = local_server()
    killed_command.__enter__()
    Token.objects.update(created_at=timezone.now() - timedelta(days=2))
    with local_server() as server:
        headers = {"Authorization": f"Bearer {server.token}"}
        body = json.dumps(payload()).encode()
        request = urllib.request.Request(f"{server.url}/api/v1/submissions/", body, headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            assert json.load(answer)["url"].startswith("http://127.0.0.1:8000/submissions/")
    assert Submission.objects.get().account.username == "local"
    assert not Token.objects.exists()
    killed_command.__exit__(None, None, None)
