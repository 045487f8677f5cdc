import html
import re
import shlex

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from leaderboard.jobs.models import Job
from leaderboard.models import Submission
from leaderboard.models.tokens import account_named
from tests.leaderboard.boards import FAILED, run
from tests.leaderboard.jobs.authors import (
    CODE,
    confirmed,
    logged_in,
    submit,
)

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


@pytest.mark.parametrize(("small", "tone"), [(1, "good"), (FAILED, "bad")])
def test_a_job_whose_code_failed_is_not_shown_in_green(fleet, ada, small, tone):
    job_id = submit(ada, check=True)
    fleet.work(run("my", small=small))

    assert logged_in("ada").get(f"/jobs/{job_id}/").context["state"].tone == tone


def test_a_check_is_seen_by_its_author_alone_and_reaches_no_board(fleet, ada, stranger, client):
    job_id = submit(ada, check=True, name="hush")
    assert "hush" not in client.get("/jobs/").text
    fleet.work(run("hush", small=1))

    job = ada.job(job_id)
    assert (job["summary"], job["cases"][0]["time_s"]) == ("Passed 1 case.", None)
    assert not Submission.objects.exists()
    for other in (client, stranger.client, logged_in("bob")):
        for address in (
            f"/jobs/{job_id}/",
            f"/api/v1/jobs/{job_id}/",
        ):
            assert other.get(address).status_code == 404
        for address in ("/jobs/", "/api/v1/jobs/", "/jobs/?export=csv&table=ended"):
            assert "hush" not in other.get(address).text
    assert "hush" in logged_in("ada").get(f"/jobs/{job_id}/").text
    edit = f"/submit/?kernel=saxpy&job={job_id}"
    assert logged_in("bob").get(edit).status_code == 404
    assert client.get(edit).url.startswith(reverse("login"))


def test_a_cancel_on_a_jobs_page_stays_there(fleet, ada):
    page, address = logged_in("ada"), f"/jobs/{submit(ada)}/"

    assert 'name="stay"' in page.get(address).text
    assert 'name="stay"' not in page.get("/jobs/").text
    assert page.post(f"{address}cancel/", {"stay": ""}).url == address


def test_every_submitted_file_is_published_whatever_the_document_lists(fleet, ada, client):
    odd = "<b>it's #1 "
    files = {"my.cu": CODE, "numeric": "// a lie", odd: "", "tunables.json": "{}"}
    files |= {f"{number}.h": "" for number in range(96)}
    for day, source in [(1, files | {"numeric": "// honest"}), (2, files)]:
        submit(ada, source=source, entry="my.cu", preset="smoke")
        result = run("my", day, f"v{day}", small=confirmed(1))
        result["implementation"]["source"] = {"my.cu": CODE}
        job = ada.job(fleet.work(result))
    [run_id], address = job["submission_ids"], "/implementation/?kernel=saxpy&name=my"

    assert job["files"] == sorted(files)
    assert client.get(f"/api/v1/submissions/{run_id}/").json()["source"] == files
    for page in (address, f"/jobs/{job['id']}/", f"/submissions/{run_id}/"):
        text = client.get(page).text
        assert [name for name in files if f">{html.escape(name)}" not in text] == []
        assert odd not in text
    for page in (
        f"{address}&against={run_id - 1}",
        f"/compare/?base={run_id - 1}&new={run_id}&show=source",
    ):
        assert re.findall(r'line added"[^>]*>(.*)', client.get(page).text) == ["// a lie"]
    *fetches, last = map(shlex.split, client.get(address).context["command"].split(" &&\n"))
    assert {fetch[-2].partition("/")[2] for fetch in fetches} == set(files)
    assert [client.get(f[-1]).text for f in fetches[-4:]] == ["", CODE, "// a lie", "{}"]
    assert last[5:] == [
        *(f"run-{run_id}/my.cu", "--device", "cuda"),
        *("--preset", "smoke", "--no-upload"),
    ]


def test_an_admin_cancels_anothers_check_without_seeing_its_page(fleet, ada, caller_as):
    first, second = submit(ada, "1", check=True), submit(ada, "2", check=True)
    admin = account_named("root")
    admin.is_superuser = True
    admin.save()
    page = logged_in("root")

    assert f"Cancel job {first}" in page.get("/jobs/").text
    assert page.get(f"/jobs/{first}/").status_code == 404
    assert caller_as("bob").post(f"jobs/{first}/cancel").status_code == 404
    page.post(f"/jobs/{first}/cancel/")
    caller_as("root").post(f"jobs/{second}/cancel")
    assert [ada.job(pk)["summary"] for pk in (first, second)] == ["Cancelled by root."] * 2
