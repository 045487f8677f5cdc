from playwright.sync_api import expect

from leaderboard.alerts.models import Alert
from tests.leaderboard.alerts.runs import Trunk


def test_from_the_list_to_the_chart_and_back_to_accept(page, log_in_as, browser_errors):
    Trunk().step(environment={"driver": "<i>570</i>"})
    page.goto("/")
    page.get_by_role("navigation", name="Site").get_by_role("link", name="Alerts").click()
    expect(page.locator(".answer")).to_contain_text("1 open alert")
    page.get_by_role("link", name="% slower").click()
    expect(page.get_by_role("cell", name="<i>570</i>")).to_be_visible()
    expect(page.get_by_role("button", name="Accept")).to_have_count(0)

    log_in_as("local")
    page.get_by_role("link", name="a", exact=True).click()
    page.get_by_role("link", name="% slower").first.click()
    page.get_by_role("button", name="Accept").click()
    expect(page.locator(".field")).to_contain_text("Say why")
    browser_errors.clear()
    page.get_by_label("Reason").fill("Rounds correctly now")
    page.get_by_role("button", name="Accept").click()
    expect(page.get_by_text("Accepted by local")).to_contain_text("Rounds correctly now")
    page.get_by_label("Reason").fill("See the review")
    page.get_by_label("Reason").press("Enter")
    expect(page.get_by_text("Accepted by local")).to_contain_text("See the review")
    assert Alert.objects.get().state == "accepted"

    page.goto("/alerts/")
    page.get_by_label("State").select_option("open")
    expect(page.get_by_text("No alert matches.")).to_be_visible()


def test_home_fits_a_laptop_and_names_the_device_on_a_phone(page):
    device = "NVIDIA RTX PRO 6000 Blackwell Server Edition"
    names = {"kernel_id": "level1_36_RMSNorm_and_scale", "device": {"name": device}}
    Trunk().add({"a": 1}, implementation={"name": "tiled_shared_memory_v2"}, **names)
    trunk = Trunk()
    for time_ms in (1, 1.2):
        trunk.repeat(4, {"a": time_ms}, implementation={"name": "tiled_shared_memory_v3"}, **names)
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto("/")
    excess = "frames => frames.map(frame => frame.scrollWidth - frame.clientWidth)"
    assert set(page.locator(".scroll").evaluate_all(excess)) == {0}
    page.set_viewport_size({"width": 390, "height": 800})
    for table in ("changes", "leaders", "submissions"):
        box = page.locator(f"#{table}").get_by_text(device).first.bounding_box()
        assert box["x"] + box["width"] < 390
