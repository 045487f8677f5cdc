"""Other people's pages under our Content-Security-Policy. `page` fails on any console error."""

import json

from playwright.sync_api import expect

from leaderboard.ingest.upload import ingest
from leaderboard.models import Submission
from tests.payloads import payload


def test_the_api_docs_work_offline(page):
    page.goto("/api/v1/docs/")
    page.locator("#operations-submissions-upload_submission .opblock-summary").click()
    expect(page.locator(".body-param__example")).to_contain_text("latency_us")


def test_an_admin_withdraws_a_submission(page, admin_user):
    ingest(json.dumps(payload()).encode(), admin_user)
    page.goto("/admin/leaderboard/submission/")
    page.fill("#id_username", "admin")
    page.fill("#id_password", "password")
    page.keyboard.press("Enter")
    page.check(".action-select")
    page.select_option("select[name=action]", "withdraw")
    page.click("button[name=index]")
    expect(page.locator(".messagelist")).to_contain_text("Withdrawn: 1")
    assert Submission.objects.get().withdrawn_at
