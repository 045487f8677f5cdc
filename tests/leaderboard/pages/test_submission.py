import json

import pytest

from leaderboard.moderation import withdraw
from tests.leaderboard.pages.reading import answer, entry, failure, get, link, plain, rows
from tests.payloads import case_payload


def test_a_submission_shows_failures_first_and_every_metric(client, upload):
    metrics = [
        {"name": "latency_ms", "value": 2.5},
        {"name": "gbps", "value": 900},
        {"name": "occupancy", "value": 0.5, "hint": "percentage"},
        {"name": "occupancy", "value": 0.75, "hint": "percentage"},
    ]
    cases = {"ok": case_payload("ok", metrics=metrics), "bad": failure("bad", "nvcc:\nline 2")}
    made = upload(**entry("a", cases, environment={"driver": "570.1"}))
    path = f"/submissions/{made.pk}/"
    page = get(client, path)
    assert answer(page) == "a failed 1 of 2 cases of saxpy on gpu."
    for shown in ("2.50 ms", "900 GB/s", "50.0%", "75.0%", "570.1", "nvcc:\nline 2</pre>"):
        assert shown in page
    bad, ok = rows(client, path, "cases")
    assert (bad["status"], bad["reason"]) == ("failed", "nvcc:\nline 2")
    assert (ok["latency_ms [s]"], ok["gbps [B/s]"], ok["occupancy"]) == (0.0025, 9e11, 0.5)
    assert json.loads(get(client, link(page, "Raw document")))["cases"][0]["metrics"] == metrics


def test_the_server_says_why_it_does_not_count_a_case(client, upload):
    made = upload(**entry("a", {"x": 1.0, "y": 0.0}))
    assert rows(client, f"/submissions/{made.pk}/", "cases")[0]["reason"] == "a time of zero"


@pytest.mark.parametrize(
    ("url", "is_link"),
    [("https://example.org/c", True), ("javascript:alert(1)", False), (" data:text/html,x", False)],
)
def test_only_web_addresses_of_commits_become_links(client, upload, url, is_link):
    made = upload(commit={"id": "abc", "url": url})
    for path in (f"/submissions/{made.pk}/", "/commit/?id=abc"):
        assert (f'href="{url}"' in get(client, path)) is is_link


def test_a_withdrawn_submission_is_seen_by_its_account_alone(client, upload, account):
    kept, made = upload(**entry("a", {"x": 1.0})), upload(**entry("a", {"x": 2.0}))
    withdraw(made, account, "wrong clocks")
    paths = [f"/submissions/{made.pk}/", f"/compare/?base={kept.pk}&new={made.pk}"]
    for path in [*paths, f"{paths[0]}?export=csv"]:
        assert "was withdrawn" in get(client, path, 404)
    client.force_login(account)
    assert "wrong clocks" in plain(get(client, paths[0]))
    get(client, paths[1])
