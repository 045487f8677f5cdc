import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from leaderboard.jobs.models import Job
from leaderboard.models.tokens import account_named

MARKUP = "<script>alert(1)</script>"


def test_workers_show_their_state_and_when_they_were_last_seen(caller, client, wait):
    caller.announce("gone")
    wait(7200)
    caller.announce("off", stopped=True)
    caller.announce("free")
    caller.start()

    rows = client.get("/jobs/?export=csv&table=workers").text.splitlines()[1:]
    states = dict(row.split(",")[:2] for row in rows)
    assert states == {"gone": "silent", "off": "stopped", "free": "idle", "host/cuda:0": "busy"}
    assert "2 hours ago" in client.get("/jobs/").text


def test_what_a_worker_says_stays_text(caller, client):
    worker, job_id = caller.announce(MARKUP, MARKUP), caller.queue(device=MARKUP)
    caller.claim("c", worker)
    pages = [client.get("/jobs/").text]
    ending = {"ending": "failed", "summary": MARKUP, "lines": [MARKUP]}
    caller.post(f"jobs/{job_id}/finish", claim="c", **ending)
    Job.objects.update(submission_ids=[999])
    pages += [client.get(path).text for path in ("/jobs/", f"/jobs/{job_id}/")]

    assert all("&lt;script&gt;" in page and MARKUP not in page for page in pages)


def test_the_queries_do_not_grow_with_the_queue(caller, client, account):
    def count_after_adding(numbers):
        for number in numbers:
            caller.announce(f"host{number}")
            caller.post(f"jobs/{caller.queue(device=f'model{number}')}/cancel")
            caller.start(f"claim{number}")
        with CaptureQueriesContext(connection) as queries:
            assert client.get("/jobs/").status_code == 200
        return len(queries)

    client.force_login(account)
    assert count_after_adding([0]) == count_after_adding(range(1, 5))


@pytest.mark.parametrize("action", ["queue", "{}/cancel"])
def test_an_action_needs_a_login(caller, client, action):
    job_id = caller.queue()
    response = client.post(f"/jobs/{action.format(job_id)}/", {"kernel": "nms", "device": "A100"})

    assert "/login/" in response.url
    assert [job.state for job in Job.objects.all()] == ["queued"]


def test_another_account_gets_no_cancel_button_and_is_refused(caller, client):
    job_id = caller.queue()
    client.force_login(account_named("stranger"))

    assert "Cancel" not in client.get(f"/jobs/{job_id}/").text
    assert client.post(f"/jobs/{job_id}/cancel/").status_code == 403


def test_a_refused_order_comes_back_as_a_message(client, account, sent):
    client.force_login(account)
    page = client.post("/jobs/queue/", {"kernel": "nms"}, follow=True).text

    assert "Not queued: no worker has offered to run nms" in page
