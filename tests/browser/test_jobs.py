import json

import pytest
from playwright.sync_api import expect

from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.ingest.upload import ingest
from leaderboard.jobs import attempts, dispatch, workers
from leaderboard.jobs.models import Job
from leaderboard.jobs.queueing import Order, enqueue
from leaderboard.models import Submission
from leaderboard.models.tokens import TokenRole, account_named
from leaderboard.web import links
from tests.payloads import case_payload, payload
from zoo.catalog import find_kernel
from zoo.fleet import Ending


@pytest.fixture
def worker(transactional_db, settings, monkeypatch):
    """A worker's row, in a queue whose messages go nowhere."""
    settings.CELERY_BROKER_URL = "redis://broker.invalid/0"
    settings.ZOO_JOB_LEASE_S = 600
    monkeypatch.setattr(dispatch, "send", lambda jobs: None)
    facts = {"device": "H100", "kind": "cuda", "kernels": {"nms": ["bitmask"]}, "stopped": False}
    return workers.announce(account_named("ada"), name="gpu-1/cuda:0", **facts)


def test_a_job_is_queued_from_the_board_followed_and_cancelled(page, log_in_as, worker):
    sync_catalogue()
    log_in_as("ada")
    page.goto(links.page("board", kernel="nms"))
    page.get_by_role("link", name="Queue a run").click()
    page.get_by_label("Device").fill("h100")
    page.get_by_label("Cases").select_option("smoke")
    page.get_by_label("bitmask").check()
    page.get_by_label("Only what the board lacks").check()
    page.get_by_role("button", name="Queue", exact=True).click()

    job = Job.objects.get()
    assert (job.kernel, job.device, job.stale) == ("nms", "H100", True)
    assert (job.preset, job.implementations) == ("smoke", ["bitmask"])
    expect(page.locator("#workers")).to_contain_text("idle")

    assert attempts.claim_next(worker, "c") == job
    attempts.extend_lease(job, worker.account, attempts.Report(claim="c", cases_total=61))
    expect(page.locator("#queue")).to_contain_text("0 of 61 cases", timeout=20_000)

    page.get_by_role("button", name=f"Cancel job {job.pk}").click()
    expect(page.locator("#ended")).to_contain_text("Cancelled by ada.")


def test_a_jobs_log_follows_it_to_its_end_and_fits_a_phone(page, worker):
    [(job, _)] = enqueue(Order("nms"), worker.account).jobs
    assert attempts.claim_next(worker, "c") == job
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto("/jobs/")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.locator("#queue").get_by_role("link", name=f"#{job.pk} nms").click()

    report = attempts.Report(claim="c", lines=["<b>wide</b> " * 40])
    attempts.end_attempt(job, worker.account, report, Ending.FAILED, "It broke.")

    expect(page.locator(".answer")).to_have_text("It broke.", timeout=20_000)
    expect(page.get_by_role("region", name="Log")).to_contain_text("<b>wide</b>")
    assert page.locator("[data-live]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_jobs_page_goes_on_while_its_log_has_the_focus_and_a_selection(page, worker):
    [(job, _)] = enqueue(Order("nms"), worker.account).jobs
    assert attempts.claim_next(worker, "c") == job
    page.goto(f"/jobs/{job.pk}/")
    log = page.get_by_role("region", name="Log")
    log.focus()
    log.evaluate(
        "e => getSelection().setBaseAndExtent(...[0, 2].flatMap(n => [e.firstChild.firstChild, n]))"
    )

    report = attempts.Report(claim="c", lines=["the last line"])
    attempts.end_attempt(job, worker.account, report, Ending.DONE, "All well.")

    expect(page.locator("h1")).to_contain_text("done", timeout=20_000)
    expect(log).to_contain_text("the last line")
    expect(log).to_be_focused()
    assert page.evaluate("getSelection().toString()") == "--"


def test_the_smoke_board_queues_its_preset_and_the_job_leads_back_to_it(page, log_in_as, worker):
    case = case_payload(find_kernel("nms").cases[0].name)
    document = json.dumps(payload(kernel_id="nms", device={"name": "H100"}, cases=[case])).encode()
    ingest(document, worker.account)
    log_in_as("ada")
    page.goto(links.board("nms", preset="smoke"))
    page.get_by_role("link", name="Queue a run").click()
    page.get_by_role("button", name="Queue", exact=True).click()

    job = Job.objects.get(preset="smoke", device="H100")
    assert attempts.claim_next(worker, "c") == job
    ids = list(Submission.objects.values_list("pk", flat=True))
    attempts.end_attempt(job, worker.account, attempts.Report(claim="c"), Ending.DONE, "")
    Job.objects.update(submission_ids=ids)
    page.goto(f"/jobs/{job.pk}/")
    page.get_by_role("link", name="Leaderboard").click()

    assert "preset=smoke" in page.url


def test_code_is_submitted_from_the_starter_file_and_waits_in_line(page, log_in_as, worker):
    facts = {"device": "H100", "kind": "cuda", "kernels": {"softmax": []}, "stopped": False}
    workers.announce(worker.account, name="b", role=TokenRole.TRUSTED, accepts_code=True, **facts)
    sync_catalogue()
    log_in_as("ada")
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(links.problem("softmax"))
    page.get_by_role("link", name="Submit code").click()
    page.wait_for_url("**/submit/**")
    code = page.get_by_label("Code", exact=True)
    starter = code.input_value()
    assert "solution(" in starter
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    code.fill(f"{starter}// mine")
    page.get_by_role("button", name="Check").click()

    expect(page.locator(".answer")).to_have_text("Next in line")
    assert Job.objects.get().source == {"mine.cu": f"{starter}// mine"}
    page.get_by_role("link", name="Edit and submit").click()
    expect(code).to_have_value(f"{starter}// mine")


def test_with_no_worker_the_page_says_how_to_start_one(page):
    page.goto("/")
    page.get_by_role("link", name="Jobs").click()

    expect(page.locator("#no-workers")).to_contain_text("serve --worker --accept-code")


def test_a_phone_shows_each_outcome_without_scrolling_sideways(page, live_server):
    Job.objects.create(
        kernel="reduce_sum",
        device="NVIDIA H100 80GB HBM3",
        entry="my.cu",
        name="my-longer-candidate",
        preset="smoke",
        state="done",
        summary="Passed 3 cases. Rank 1 of 2 at 21.4 µs, 1.95× the speed of the baseline.",
        account=account_named("ada"),
    )
    page.set_viewport_size({"width": 390, "height": 800})

    page.goto(f"{live_server.url}/jobs/")

    outcome = page.locator("#ended td.prose").bounding_box()
    assert outcome["x"] + outcome["width"] <= 390


def test_the_form_shows_what_will_run_and_keeps_it_over_a_login(page, log_in_as, worker):
    facts = {"device": "H100", "kind": "cuda", "kernels": {"softmax": []}, "stopped": False}
    workers.announce(worker.account, name="b", role=TokenRole.TRUSTED, accepts_code=True, **facts)
    helper = {"name": "helper.py", "mimeType": "text/plain", "buffer": b"x = 1"}
    page.goto("/submit/?kernel=softmax")
    page.get_by_label("Upload files").set_input_files(helper)
    expect(page.locator("#sends")).to_have_text("Runs helper.py (uploaded) as Python.")
    page.get_by_label("Code", exact=True).fill("import helper")
    page.get_by_label("File name").fill("my.py")

    log_in_as("ada")
    page.goto("/submit/?kernel=softmax")
    expect(page.locator("#draft")).to_contain_text("Choose the files again.", use_inner_text=True)
    page.get_by_label("Upload files").set_input_files(helper)
    expect(page.locator("#sends")).to_have_text(
        "Runs my.py (the code above) as Python. Also sends helper.py."
    )
    page.get_by_role("button", name="Check").click()

    page.wait_for_url("**/jobs/*/")
    job = Job.objects.get()
    assert (job.entry, job.source) == ("my.py", {"helper.py": "x = 1", "my.py": "import helper"})
    page.goto("/submit/?kernel=softmax")
    expect(page.get_by_label("File name")).to_have_value("mine.cu")
