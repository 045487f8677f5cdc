"""import_results and the limit on logins, with real processes."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode, urlsplit

import pytest

from tests.servers import installation
from tests.zoo.importers.reading import FILES


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with installation(tmp_path_factory.mktemp("site")) as made:
        yield made.start(workers=2)


def test_a_file_reaches_its_board_and_is_stored_once_by_any_route(site, tmp_path):
    table, lines = FILES / "triton.csv", tmp_path / "saved.jsonl"

    first = site.manage("import_results", table, "--output", lines)
    again = site.manage("import_results", table, lines, "--server", site.url, ZOO_TOKEN=site.token)
    headers = {"Authorization": f"Bearer {site.token}"}
    status, _ = site.request("/api/v1/imports/?name=triton.csv", table.read_bytes(), headers)

    stored = site.get("submissions", kernel="triton")["results"]
    assert len(stored) == 2
    assert f"/submissions/{stored[0]['id']}/" in first.stderr
    assert (again.stderr.count("Already stored"), status) == (4, 200)
    leader = site.get("leaderboard", kernel="triton", device="unknown")["entries"][0]
    assert (leader["rank"], leader["implementation"]) == (1, "Triton")
    assert len([json.loads(line) for line in lines.read_text().splitlines()]) == 2


def test_adopting_cases_and_dating_commits_from_the_command_line(site, tmp_path):
    def send(rows, *flags, **env):
        (tmp_path / "suite.csv").write_text(f"N,A (ms)\n{rows}\n")
        return site.manage("import_results", tmp_path / "suite.csv", *flags, check=False, **env)

    def board():
        found = site.get("leaderboard", kernel="suite")
        return len(found["cases"]), found["entries"][0]["commit"]

    secret = site.manage("create_token", "ci", "--account", "bob").stdout.split()[-1]
    bob = {"ZOO_SERVER": site.url, "ZOO_TOKEN": secret}
    send("1,1\n2,1\n3,1", "--commit", "b", "--commit-time", "2025-02-01", **bob)
    send("1,9\n2,9\n3,9", "--commit", "a", "--commit-time", "2025-01-01", **bob)
    assert board() == (3, "b")
    refused = send("1,5", "--adopt-cases", ZOO_SERVER=site.url, ZOO_TOKEN=site.token)
    assert (refused.returncode, board()) == (2, (3, "b"))
    assert "uploaded without --adopt-cases" in refused.stderr
    assert "Uploaded suite/A" in refused.stderr
    assert "Retired" in send("1,2\n2,2", "--commit", "c", "--adopt-cases", **bob).stderr
    assert board() == (2, "c")
    # On the server itself, a command needs no owner's token.
    assert (send("1,7", "--adopt-cases").returncode, board()[0]) == (0, 1)


def test_logins_sent_at_once_to_several_workers_share_one_limit(site):
    csrf = "a" * 32

    def log_in(_):
        connection = http.client.HTTPConnection(urlsplit(site.url).netloc, timeout=120)
        form = urlencode({"username": "nobody", "password": "wrong", "csrfmiddlewaretoken": csrf})
        headers = {
            "Cookie": f"csrftoken={csrf}",
            "Content-Type": "application/x-www-form-urlencoded",
        }
        connection.request("POST", "/login/", form, headers)
        status = connection.getresponse().status
        connection.close()
        return status

    with ThreadPoolExecutor(14) as pool:
        statuses = sorted(pool.map(log_in, range(14)))

    assert statuses == [200] * 10 + [429] * 4
