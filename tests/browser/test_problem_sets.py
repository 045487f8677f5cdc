"""From the home page through a set's standings to a starter file."""

from playwright.sync_api import expect

from leaderboard.ingest.kernel_sync import sync_catalogue
from tests.browser.test_dashboard import follow, read, upload
from tests.leaderboard.pages.reading import HOSTILE, entry
from tests.leaderboard.problem_sets import write_problem
from zoo.catalog import find_kernel
from zoo.problems.starters import starters


def test_a_set_leads_to_its_curves_and_to_a_starter_to_copy(page, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.catalog.BUNDLED", tmp_path)
    for name in ("first", "second"):
        write_problem(tmp_path, name, HOSTILE)
    sync_catalogue()
    for name, time_s in (("eager", 3.0), (HOSTILE, 1.0)):
        upload(**entry(name, {"published": time_s}, kernel_id="first"))
    page.set_viewport_size({"width": 390, "height": 800})
    fits = "document.documentElement.scrollWidth <= innerWidth"
    page.goto("/")
    with page.expect_navigation():
        page.locator("#sets").get_by_role("link", name="Standings").click()
    shares = read(page, "fast", "c.data.datasets.map(d => d.data.find(p => p.x == 2).y)")
    assert shares == [0.5, 0]
    assert page.evaluate(fits)
    follow(page, "second")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    starter = page.locator(".starter", has_text="mine.cu")
    starter.locator("summary strong").click()
    starter.get_by_role("button", name="Copy").first.click()
    expect(starter.get_by_role("button", name="Copied")).to_be_visible()
    texts = {each.file_name: each.text for each in starters(find_kernel("second"))}
    assert page.evaluate("navigator.clipboard.readText()") == texts["mine.cu"]
    assert page.evaluate(fits)
