import json
import re

import pytest
from django.contrib.auth.models import User
from playwright.sync_api import expect

from leaderboard.ingest.upload import ingest
from leaderboard.models import Token
from tests.leaderboard.boards import run
from tests.payloads import payload
from tests.zoo.importers.reading import FILES
from zoo.text import MAX_INPUT_BYTES

PASSWORD = "a long pass phrase"


def log_in(page, password=PASSWORD):
    page.get_by_label("Username").fill("member")
    page.get_by_label("Password").fill(password)
    page.get_by_label("Password").press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


@pytest.fixture(autouse=True)
def _member(page, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    User.objects.create_user("member", password=PASSWORD)


def test_logging_in_making_and_revoking_a_token_and_logging_out(page):
    page.goto("/account/")
    log_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("wrong")
    log_in(page)

    page.get_by_label("New token").fill("<b>nightly</b>")
    press(page, "Make token")
    secret = page.locator("#secret").inner_text()
    assert Token.objects.find(secret).name == "<b>nightly</b>"

    press(page, "Revoke <b>nightly</b>")
    expect(page.get_by_role("row", name="<b>nightly</b>")).to_contain_text("revoked")
    assert secret not in page.content()
    assert Token.objects.find(secret) is None

    press(page, "Log out")
    expect(page.get_by_role("link", name="Log in")).to_be_visible()


def test_a_faulty_upload_is_mended_stored_withdrawn_and_reinstated(page):
    page.goto("/upload/")
    log_in(page)
    file = page.get_by_label("File", exact=True)

    file.set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": b"N,A (ms)\n8,1,5\n"})
    press(page, "Upload")
    expect(file).to_have_accessible_description(re.compile("line 2: has 3 cells"))

    file.set_input_files(FILES / "gbench.json")
    page.get_by_text("Names, unit, commit and time").click()
    page.get_by_label("Kernel", exact=True).fill("my kernel")
    press(page, "Upload")
    kernel = page.get_by_label("Kernel", exact=True)
    expect(kernel).to_have_accessible_description(re.compile("is not a kernel id"))

    file.set_input_files(FILES / "gbench.json")
    kernel.fill("copy")
    press(page, "Upload")
    expect(page.get_by_text("Stored from gbench-json: kernel copy")).to_be_visible()

    press(page, "Withdraw…")
    page.get_by_label("Reason (optional)").fill("wrong clocks")
    press(page, "Withdraw")
    expect(page.get_by_text("wrong clocks")).to_be_visible()
    press(page, "Reinstate")
    expect(page.get_by_role("button", name="Withdraw…")).to_be_visible()

    address = page.url
    press(page, "Log out")
    page.goto(address)
    expect(page.get_by_role("button", name="Withdraw…")).to_have_count(0)


def test_the_owner_follows_the_boards_warning_and_adopts_a_run(page):
    for day, cases in enumerate(("ab", "a"), start=1):
        document = payload(**run("k", day, **dict.fromkeys(cases, day)))
        ingest(json.dumps(document).encode(), User.objects.get(username="member"))
    page.goto("/leaderboard/?kernel=saxpy")
    page.get_by_role("link", name="adopt that run's cases").click()
    log_in(page)
    press(page, "Preview: Adopt a run's cases")
    expect(page.get_by_text("1 case will no longer count: b")).to_be_visible()
    press(page, "Confirm")
    expect(page.get_by_text("at 2.00 s over 1 case")).to_be_visible()


def test_on_a_phone_each_series_of_a_table_leads_to_its_board(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto("/upload/")
    log_in(page)

    page.get_by_label("File", exact=True).set_input_files(FILES / "triton.csv")
    press(page, "Upload")
    press(page, "Store")

    expect(page.get_by_text("holds 2 submissions")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.get_by_role("link", name="triton on unknown").first.click()
    expect(page.get_by_role("link", name="Torch (fp16)").first).to_be_visible()


def test_a_file_past_the_limit_is_not_even_sent(page, tmp_path):
    page.goto("/upload/")
    log_in(page)
    file = page.get_by_label("File", exact=True)
    with (tmp_path / "large.json").open("wb") as large:
        large.truncate(MAX_INPUT_BYTES + 1)

    file.set_input_files(tmp_path / "large.json")
    assert "limit of 32 MiB" in file.evaluate("input => input.validationMessage")

    file.set_input_files(FILES / "gbench.json")
    press(page, "Upload")
    expect(page.get_by_text("Stored from gbench-json")).to_be_visible()


def test_on_a_phone_a_table_s_doubt_is_settled_and_its_reading_checked(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto("/upload/")
    log_in(page)
    table = b"kernel,N,elapsed\nnaive,8,9.5\ntiled,8,2.5\n"

    page.get_by_label("File", exact=True).set_input_files(
        {"name": "gemm.csv", "mimeType": "text/csv", "buffer": table}
    )
    press(page, "Upload")
    expect(page.get_by_text("fill in the field Columns with “time=elapsed:ms”")).to_be_visible()
    page.get_by_label("Columns", exact=True).fill("time=elapsed:us")
    press(page, "Upload")
    expect(page.get_by_role("row", name="elapsed time in us 9.5")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    press(page, "Store")

    expect(page.get_by_text("read as table and holds 2 submissions")).to_be_visible()


def test_logging_in_keeps_ones_place_and_a_reload_makes_no_second_token(page):
    page.goto("/submissions/?show=problems")
    page.get_by_role("link", name="Log in").click()
    log_in(page)
    expect(page).to_have_url(re.compile(r"/submissions/\?show=problems$"))

    page.goto("/account/")
    page.get_by_label("New token").fill("nightly")
    press(page, "Make token")
    expect(page.locator("#secret")).to_be_visible()
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("made already")
    assert Token.objects.count() == 1
    page.get_by_label("New token").fill("nightly")
    press(page, "Make token")
    expect(page.locator("#secret")).to_be_visible()
