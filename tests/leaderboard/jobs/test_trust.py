"""Which workers get which jobs, and which times are verified."""

import html

import pytest
from django.core.management import call_command
from django.urls import reverse

from leaderboard.models import Token
from leaderboard.models.tokens import TokenRole
from tests.leaderboard.boards import entry, metrics, run
from tests.leaderboard.jobs.authors import (
    H100,
    confirmed,
    logged_in,
    mine,
    send,
    submit,
)


def test_a_doubted_time_is_not_verified_and_may_be_tried_again(fleet, ada):
    job_id = submit(ada)
    fleet.work(mine(), doubt="the clocks differ")

    assert ada.job(job_id)["summary"].endswith("Not verified: the clocks differ.")
    assert (entry("my").trust, ada.job(job_id)["verified"]) == ("self-reported", False)
    assert submit(ada) != job_id


def test_an_accounts_own_uploads_cannot_move_its_verified_time(fleet, ada, upload, client):
    submit(ada)
    fleet.work(mine(4))
    for day in (2, 3):
        upload("ada", device=H100, **mine(1, day=day))

    for _ in range(2):
        assert (entry("my").score, entry("my").trust) == (1, "self-reported")
        verified = entry("my", verified_only=True)
        assert (verified.score, verified.trust) == (4, "verified")
        call_command("rebuild")
    [shown] = client.get("/api/v1/leaderboard/?kernel=saxpy&trust=verified").json()["entries"]
    assert (shown["score"], shown["trust"]) == (4, "verified")


@pytest.mark.parametrize("role", [TokenRole.OWN, TokenRole.FLEET])
def test_only_a_trusted_token_is_given_code(fleet, ada, caller_as, role):
    job_id, lesser = submit(ada), caller_as("fleet", role)
    offer = {"name": "b", "device": "H100", "kind": "cuda", "kernels": {"saxpy": []}}

    assert lesser.post("workers", **offer, accepts_code=True).status_code == 403
    # The trusted worker is its own account's.
    assert lesser.claim("c", fleet.id) is None
    assert fleet.claim("c")["id"] == job_id
    assert lesser.claim("c", fleet.id) is None


@pytest.mark.parametrize(
    ("role", "trust"), [(TokenRole.FLEET, "self-reported"), (TokenRole.TRUSTED, "verified")]
)
def test_a_named_job_is_verified_only_on_a_trusted_worker(fleet, ada, caller_as, role, trust):
    fleet.caller = caller_as("fleet", role)
    ada.queue(kernel="saxpy")
    fleet.work(mine(1, "library"))

    assert (entry("library").account, entry("library").trust) == ("fleet", trust)


def test_a_token_from_the_page_works_its_own_accounts_jobs_alone(caller, ada):
    logged_in("ada").post(reverse("tokens"), {"name": "page"})
    assert Token.objects.get(name="page").role == TokenRole.OWN
    caller.queue()
    worker = ada.announce()

    assert ada.claim("c", worker) is None
    assert caller.post("jobs", kernel="nms").status_code == 400
    own = ada.queue(stale=True)
    assert ada.post("jobs/claim", worker=worker, claim="c").json()["id"] == own


def test_no_account_takes_another_workers_name_or_keeps_one_from_the_fleet(caller, stranger, ada):
    facts = {"name": "gpu-1/cuda:0", "device": "H100", "kind": "cuda", "kernels": {}}
    assert ada.post("workers", **facts).status_code == 200
    assert caller.post("workers", **facts).status_code == 200

    assert stranger.post("workers", **facts).status_code == 403
    assert ada.post("workers", **facts | {"name": "gpu-2"}).status_code == 200


def test_a_time_that_the_worker_did_not_confirm_is_self_reported(fleet, ada):
    job_id = submit(ada)
    fleet.work(run("my", small=confirmed(1), large=1))

    job = ada.job(job_id)
    assert job["doubt"] == "the worker's own clock confirmed no time on large"
    assert (job["verified"], entry("my").trust) == (False, "self-reported")


def test_the_job_names_the_cases_with_the_workers_time(fleet, ada, client):
    job_id = submit(ada)
    fleet.work(run("my", small=confirmed(1), large=confirmed(2, timed_by_worker=1)))

    job = ada.job(job_id)
    assert [(c["worker_time_s"], c["timed_by_worker"]) for c in job["cases"]] == [
        (1, False),
        (2, True),
    ]
    assert job["summary"].endswith("in place of the code's own on large. Verified.")
    assert html.unescape(client.get(f"/jobs/{job_id}/").text).count(">worker's time<") == 1


def test_the_jobs_speed_up_is_the_boards(fleet, ada):
    job_id, slower = submit(ada), metrics(time_s=4, worker_time_s=12)
    mine = run("my", small=confirmed(1), large=confirmed(3, timed_by_worker=1))
    fleet.work(mine, run("library", small=slower, large=slower))

    job = ada.job(job_id)
    assert [case["baseline_time_s"] for case in job["cases"]] == [4, 4]
    assert job["speedup"] == entry("my").speedup == pytest.approx(4 / 3**0.5)


def test_a_faulty_clock_is_told_beforehand_and_costs_only_the_mark(fleet, ada, client):
    fault = "its clock is too coarse"
    fleet.announce(clock_fault=fault)
    for address in ("/submit/?kernel=saxpy", "/jobs/", "/api/v1/workers/"):
        assert fault in client.get(address).text
    queued = send(ada).json()
    assert queued["warnings"] == [f"Its times will be self-reported, and not verified: {fault}."]

    job_id = fleet.work(run("my", small=1, large=1), run("library", small=2, large=2), doubt=fault)

    assert (entry("my").trust, entry("library").trust) == ("self-reported", "verified")
    assert (ada.job(job_id)["speedup"], submit(ada)) == (2, job_id)
    fleet.announce()
    assert "self-reported" not in client.get("/submit/?kernel=saxpy").text
    assert submit(ada) != job_id
