"""The dashboard in a browser: clicking through it, and what its charts plot."""

import json
import re

import pytest
from playwright.sync_api import expect

from leaderboard.ingest.upload import ingest
from leaderboard.models.tokens import account_named
from leaderboard.scheduler.periodic import run_chores
from tests.leaderboard.pages.reading import HOSTILE, entry, failure
from tests.payloads import case_payload, payload


def upload(**overrides):
    return ingest(json.dumps(payload(**overrides)).encode(), account_named("local")).submission_id


def run(name, small_s, large_s, day=1, device="gpu"):
    def case(size, time_s):
        samples = [time_s * (0.9 + step / 100) for step in range(21)]
        metrics = [{"name": "time_s", "value": time_s}, {"name": "gbps", "value": size}]
        return case_payload(f"n{size}", metrics=metrics, samples=samples, axes={"n": size})

    code = {"name": name, "source_hash": f"{name}{day}", "source": {"k.py": f"day = {day}\n"}}
    return upload(
        implementation=code,
        device={"name": device, "peak_bytes_per_s": 2e12},
        ran_at=f"2026-01-{day:02}T00:00:00Z",
        cases=[case(10, small_s), case(1000, large_s)],
    )


def read(page, chart, expression):
    """Evaluates the expression on the Chart.js object `c`, once that is drawn."""
    find = f"Chart.getChart(document.querySelector('#{chart}-chart canvas'))"
    page.wait_for_load_state()
    return page.evaluate(f"(c => {expression})({find})")


def place_of(page, chart, dataset, index):
    canvas = page.locator(f"#{chart}-chart canvas")
    canvas.scroll_into_view_if_needed()
    x, y = read(page, chart, f"(p => [p.x, p.y])(c.getDatasetMeta({dataset}).data[{index}])")
    box = canvas.bounding_box()
    return box["x"] + x, box["y"] + y


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name, exact=True).first.click()


@pytest.fixture
def rivals(transactional_db):
    runs = [run("light", small_s, 16e-3, day) for day, small_s in ((1, 3e-6), (5, 2e-6), (9, 1e-6))]
    run("heavy", 4e-6, 9e-3)
    run("heavy", 3e-6, 1e-3, device="newer")
    return runs


def test_clicking_from_home_to_the_board_a_comparison_and_the_source(page, rivals):
    page.goto("/")
    page.keyboard.press("/")
    page.keyboard.type("saxpy gpu\n")
    expect(page.locator("#leaders tbody tr")).to_have_count(1)
    follow(page, "saxpy")
    expect(page.locator(".answer")).to_contain_text("light leads")
    expect(page.locator("#gaps td.gap")).to_have_text(["1.00×", "4.00×", "1.78×", "1.00×"])
    with page.expect_download() as download:
        page.locator("#ranks").get_by_role("link", name="CSV").click()
    assert download.value.path().read_text().splitlines()[1].startswith("1,light,0.000126")
    follow(page, "1.50×")
    expect(page.locator("#cases .pill")).to_have_text(["slower", "faster"])
    follow(page, f"#{rivals[-1]}")
    follow(page, "light")
    expect(page.locator(".file code")).to_have_text("day = 9")
    assert page.locator("img.badge").evaluate("image => image.naturalWidth") > 100
    page.get_by_label("Changes since").select_option(str(rivals[0]))
    expect(page.locator(".line.removed")).to_have_text("day = 1")


def test_the_workload_form_reranks_and_keeps_its_filters_in_the_address(page, rivals):
    page.goto("/leaderboard/?kernel=saxpy")
    follow(page, "Rank for my workload")
    page.get_by_label("Weights").fill("n1000:9")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("weight=n1000%3A9"))
    expect(page.locator(".answer")).to_contain_text("the best single implementation is heavy")
    follow(page, "newer")
    expect(page.get_by_label("Weights")).to_have_value("n1000:9")


def test_a_cases_charts_plot_its_numbers_in_each_implementations_colour(page, rivals):
    page.goto("/leaderboard/?kernel=saxpy")
    dots = page.locator("#ranks .dot")
    colours = dots.evaluate_all("dots => dots.map(dot => getComputedStyle(dot).backgroundColor)")
    follow(page, "n10")
    assert read(page, "time_s", "c.data.labels") == ["light", "heavy"]
    assert read(page, "time_s", "c.data.datasets[0].data") == [1e-6, 4e-6]
    assert "4 µs" in read(page, "time_s", "c.scales.x.ticks.map(tick => tick.label)")
    assert read(page, "time_s", "c.data.datasets[0].backgroundColor") == colours
    assert read(page, "history", "c.data.datasets.map(d => d.borderColor)") == colours
    assert read(page, "spread", "c.data.datasets[0].data[0]") == pytest.approx([-0.05, 0.05])
    peak = read(page, "bytes_per_s", "[c.scales.x.type, c.scales.x.max, c.data.datasets[0].data]")
    assert peak == ["logarithmic", 2e12, [1e10, 1e10]]
    page.get_by_role("button", name="Switch between light and dark").click()
    assert read(page, "time_s", "c.data.datasets[0].backgroundColor") != colours
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_history_zooms_keeps_its_range_and_leads_to_submissions(page, rivals):
    upload(**entry("light", {"n10": failure("n10")}, ran_at="2026-01-10T00:00:00Z"))
    run_chores()
    page.goto("/case/?kernel=saxpy&case=n10")
    assert read(page, "history", "c.data.datasets[0].data.map(p => p.y)") == [3e-6, 2e-6, 1e-6]
    expect(page.get_by_role("link", name=re.compile("▼ light started failing"))).to_be_visible()
    days = "(c.scales.x.max - c.scales.x.min) / 864e5"
    whole = read(page, "history", days)
    x, y = place_of(page, "history", 0, 1)
    page.mouse.move(x - 100, y)
    page.mouse.down()
    page.mouse.move(x + 100, y, steps=3)
    page.mouse.up()
    expect(page).to_have_url(re.compile("from=2026-01-04.*to=2026-01-05"))
    page.reload()
    assert read(page, "history", days) < 2
    page.get_by_role("button", name="Reset").press("Enter")
    assert read(page, "history", days) == whole
    assert "from=" not in page.url
    page.get_by_role("button", name="light", exact=True).click(modifiers=["Shift"])
    expect(page).to_have_url(re.compile("hide=heavy$"))
    assert read(page, "history", "c.isDatasetVisible(1)") is False
    page.mouse.click(*place_of(page, "history", 0, 1))
    expect(page.locator("h1")).to_contain_text(f"Submission #{rivals[1]}")


def test_scaling_is_drawn_on_log_axes(page, rivals):
    page.goto("/scaling/?kernel=saxpy")
    points = "c.data.datasets.map(d => [d.label, d.data.map(p => [p.x, p.y])])"
    assert read(page, "size-time_s", "[c.scales.x.type, c.scales.y.type]") == ["logarithmic"] * 2
    assert read(page, "size-time_s", points)[0] == ["light", [[10, 1e-6], [1000, 16e-3]]]
    with page.expect_navigation():
        page.get_by_label("Implementation", exact=True).select_option("heavy")
    assert read(page, "devices-time_s", points)[1] == ["newer", [[10, 3e-6], [1000, 1e-3]]]
    page.mouse.click(*place_of(page, "devices-time_s", 1, 0))
    expect(page).to_have_url(re.compile(r"/case/.*device=newer.*case=n10$"))


def test_hostile_and_long_names_stay_text_and_fit_a_phone(page):
    name = HOSTILE + "W" * 300
    cases = {f"n{n}": case_payload(f"n{n}", label=name, axes={name: n}) for n in (1, 2)}
    kernel = "team/" + "k" * 200
    made = upload(**entry(name, cases, name, kernel_id=kernel, environment={name: name}))
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    scoped = [f"/{view}/?kernel={kernel}" for view in ("leaderboard", "workload", "scaling")]
    for path in ("/", *scoped, f"/submissions/{made}/", f"/compare/?base={made}&new={made}"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        expect(page.locator("main img")).to_have_count(0)
    page.goto(f"/case/?kernel={kernel}&case=n1")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert read(page, "time_s", "c.data.labels") == [name]
    assert read(page, "time_s", "c.chartArea.width") > 100


def test_the_heat_map_shows_thirty_entries_without_scrolling_sideways(page):
    for number in range(30):
        times = {f"case_{case}": 1.0 + (number * case) % 17 for case in range(60)}
        upload(**entry(f"implementation_with_a_long_name_{number}", times))
    page.goto("/leaderboard/?kernel=saxpy")
    expect(page.locator("#gaps td.gap")).to_have_count(1800)
    assert page.locator("#gaps .scroll").evaluate("box => box.scrollWidth - box.clientWidth") == 0


def test_a_thousand_cases_are_paged_and_sorted_by_keyboard(page):
    upload(**entry("a", {f"c{case}": 1.0 + case for case in range(1000)}))
    page.goto("/leaderboard/?kernel=saxpy")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to content")).to_be_in_viewport()
    page.get_by_role("link", name="Next").press("Enter")
    expect(page.locator("#cases .pager")).to_contain_text("101–200 of 1000")
    for order in ("ascending", "descending"):
        page.get_by_role("link", name=re.compile("^Time")).press("Enter")
        expect(page.locator("#cases th[aria-sort]")).to_have_attribute("aria-sort", order)
    expect(page.locator("#cases td").first).to_have_text("c999")
