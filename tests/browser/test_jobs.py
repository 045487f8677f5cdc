import pytest
from playwright.sync_api import expect

from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.jobs import attempts, dispatch, workers
from leaderboard.jobs.models import Job
from leaderboard.jobs.queueing import Order, enqueue
from leaderboard.models.tokens import account_named
from leaderboard.web import links
from zoo.fleet import Ending


@pytest.fixture
def worker(transactional_db, settings, monkeypatch):
    """A worker's row, in a queue whose messages go nowhere."""
    settings.CELERY_BROKER_URL = "redis://broker.invalid/0"
    settings.ZOO_JOB_LEASE_S = 600
    monkeypatch.setattr(dispatch, "send", lambda jobs: None)
    facts = {"device": "H100", "kind": "cuda", "kernels": {"nms": ["bitmask"]}, "stopped": False}
    return workers.announce(account_named("ada"), name="gpu-1/cuda:0", **facts)


def log_in(page, client, live_server):
    client.force_login(account_named("ada"))
    cookie = {"name": "sessionid", "value": client.cookies["sessionid"].value}
    page.context.add_cookies([cookie | {"url": live_server.url}])


def test_a_job_is_queued_from_the_board_followed_and_cancelled(page, client, live_server, worker):
    sync_catalogue()
    log_in(page, client, live_server)
    page.goto(links.page("board", kernel="nms"))
    page.get_by_role("button", name="Queue a run").click()
    page.get_by_label("Only what the board lacks").check()
    page.get_by_role("button", name="Queue", exact=True).click()

    job = Job.objects.get()
    assert (job.kernel, job.device, job.stale) == ("nms", "H100", True)
    expect(page.locator("#workers")).to_contain_text("idle")

    attempts.claim_job(job, worker, "c")
    attempts.extend_lease(job, worker.account, attempts.Report(claim="c", cases_total=61))
    expect(page.locator("#queue")).to_contain_text("0 of 61 cases", timeout=20_000)

    page.get_by_role("button", name=f"Cancel job {job.pk}").click()
    expect(page.locator("#ended")).to_contain_text("Cancelled by ada.")


def test_a_jobs_log_follows_it_to_its_end_and_fits_a_phone(page, worker):
    [(job, _)] = enqueue(Order("nms"), worker.account).jobs
    attempts.claim_job(job, worker, "c")
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto("/jobs/")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.locator("#queue").get_by_role("link", name=f"#{job.pk} nms").click()

    report = attempts.Report(claim="c", lines=["<b>wide</b> " * 40])
    attempts.end_attempt(job, worker.account, report, Ending.FAILED, "It broke.", [])

    expect(page.locator(".answer")).to_have_text("It broke.", timeout=20_000)
    expect(page.get_by_role("region", name="Log")).to_contain_text("<b>wide</b>")
    assert page.locator("[data-live]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_with_no_broker_the_page_says_what_to_set(page):
    page.goto("/")
    page.get_by_role("link", name="Jobs").click()

    expect(page.locator(".notice")).to_contain_text("Set CELERY_BROKER_URL")
