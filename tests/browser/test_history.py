"""Charts and lists of runs under a finger, the keyboard and paging."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.test_dashboard import follow, place_of, read, run, upload
from tests.leaderboard.pages.reading import entry
from tests.payloads import case_payload

on_a_phone = pytest.mark.parametrize(
    "screen", [{"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}]
)
CASE = "/case/?kernel=saxpy&case=x"
SPAN = "c.scales.x.max - c.scales.x.min"


@pytest.fixture
def commits(transactional_db):
    return [
        upload(
            **entry(name, {"x": day * slowness, "y": 1}, ran_at=f"2026-01-{day:02}T00:00:00Z"),
            commit={"id": f"{day:02}" * 20, "subject": f"Step {day}"},
        )
        for day in range(1, 15)
        for name, slowness in (("a", 1), ("b", 3))
    ]


@on_a_phone
@pytest.mark.parametrize("address", [CASE, "/leaderboard/?kernel=saxpy&by=commit"])
def test_a_finger_zooms_and_a_tap_names_the_commit_before_it_opens_anything(page, commits, address):
    page.goto(address)
    x, y = place_of(page, "history", 0, 6)
    page.touchscreen.tap(x, y)
    expect(page.locator(".picked")).to_contain_text("commit 07070707 · Step 7")
    assert page.url.endswith(address)

    whole, touch = read(page, "history", SPAN), page.context.new_cdp_session(page)
    for kind, offset in (("Start", 0), ("Move", 30), ("Move", 70), ("End", None)):
        points = [] if offset is None else [{"x": x + offset, "y": y}]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    expect(page).to_have_url(re.compile("from="))
    assert read(page, "history", SPAN) < whole / 2
    follow(page, "Commit")
    expect(page.get_by_role("heading", level=1)).to_have_text("Step 7")


@on_a_phone
def test_long_names_differ_on_a_bar_charts_axis(page):
    for tile in (64, 128):
        upload(**entry(f"cutlass_simt_sgemm_tile_{tile}_stages_3_align_1_nt", {"x": tile}))
    page.goto(CASE)
    assert len(set(read(page, "time_s", "c.scales.y.ticks.map((tick) => tick.label)"))) == 2


def test_zoom_and_hidden_lines_outlast_paging(page, commits):
    page.goto(CASE)
    page.locator("#history-chart").get_by_role("button", name="b", exact=True).click()
    page.get_by_role("button", name="Zoom in").click()
    zoomed = read(page, "history", SPAN)
    page.get_by_text("History as a table").click()
    for name in ("Next", "Next case"):
        follow(page, name)
        assert read(page, "history", SPAN) == pytest.approx(zoomed, abs=2)
        assert read(page, "history", "c.isDatasetVisible(1)") is False


@pytest.mark.parametrize("address", [CASE, "/leaderboard/?kernel=saxpy"])
def test_the_value_axis_fits_what_is_in_view(page, commits, address):
    page.goto(f"{address}&from=2026-01-01T00:00:00Z&to=2026-01-02T12:00:00Z")
    zoomed = read(page, "history", "c.scales.y.max")
    page.get_by_role("button", name="Reset").click()
    assert zoomed < read(page, "history", "c.scales.y.max") / 2


def test_an_arrow_key_only_moves_through_a_list(page):
    for name in ("a", "b", "c"):
        run(name, 1, 2)
    page.goto("/scaling/?kernel=saxpy")
    page.evaluate("document.addEventListener('submit', () => (window.sent = true))")
    page.get_by_label("Implementation", exact=True).press("ArrowDown")
    page.keyboard.press("ArrowDown")
    assert page.evaluate("window.sent") is None
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("implementation=c"))


def test_the_last_two_ticked_runs_are_compared(page, commits):
    page.goto("/submissions/")
    for number in (0, 4, 2):
        page.get_by_label(f"Compare run {commits[number]}", exact=True).check()
    page.get_by_role("button", name="Compare the two ticked").click()
    expect(page).to_have_url(re.compile(f"base={commits[2]}&new={commits[4]}$"))


def test_no_sample_lies_below_no_time_at_all(page):
    samples = [0.5, *[1.0] * 14, *[30.0] * 6]
    upload(cases=[case_payload("x", 1.0, samples=samples)])
    page.goto(CASE)
    assert read(page, "spread", "c.scales.x.min") >= -1
