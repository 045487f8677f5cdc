import pytest

from leaderboard.scheduler.periodic import run_chores
from tests.leaderboard.pages.reading import answer, chart, column, entry, failure, get, link, rows
from tests.payloads import case_payload
from zoo.catalog import find_kernel

CASE = "/case/"


def test_a_case_shows_the_median_of_recent_runs_and_every_run_in_history(client, upload):
    for day, time_s in enumerate((1.0, 5.0, 2.0), start=1):
        upload(**entry("a", {"x": time_s}, ran_at=f"2026-01-0{day}T00:00:00Z", commit={"id": "c0"}))
    upload(**entry("b", {"x": 4.0}))
    page = get(client, CASE, kernel="saxpy", case="x")
    assert answer(page) == "a is the fastest at 2.00 s: 2.00× as fast as b."
    assert column(chart(page, "time_s")["rows"], "value") == [2.0, 4.0]
    assert [point[1] for point in chart(page, "history")["series"][0]["points"]] == [1, 5, 2]


def test_throughput_is_held_against_the_peak_and_errors_are_shown(client, upload):
    case = next(case for case in find_kernel("nms").cases if case.bytes_per_call)
    result = case_payload(case.name, 1e-6, correctness_detail={"max_abs_err": 1.5e-7})
    peak = 4 * case.bytes_per_call / 1e-6
    document = entry("a", {case.name: result}, kernel_id="nms")
    upload(**document | {"device": {"name": "gpu", "peak_bytes_per_s": peak}})
    page = get(client, CASE, kernel="nms", case=case.name)
    assert chart(page, "bytes_per_s")["limit"]["value"] == peak
    assert "1.50e-07" in page
    [row] = rows(client, CASE, "results", kernel="nms", case=case.name)
    assert row["share_of_peak"] == pytest.approx(0.25)


def test_an_entry_that_is_wrong_elsewhere_is_not_called_the_fastest(client, upload):
    upload(**entry("right", {"x": 2.0, "y": 2.0}))
    upload(**entry("wrong", {"x": 1.0, "y": failure("y")}))
    page = get(client, CASE, kernel="saxpy", case="x")
    assert answer(page).startswith("right has the only result")
    assert "fails another case" in page


def test_a_waiting_case_is_charted(client, upload):
    upload(**entry("a", {"x": 1.0}))
    upload(**entry("a", {"new": 3.0}))
    page = get(client, link(get(client, "/cases/", kernel="saxpy"), "new"))
    assert ">waiting<" in page
    assert column(chart(page, "time_s")["rows"], "value") == [3.0]


def test_an_alert_is_marked_at_its_submission(client, upload):
    upload(**entry("a", {"x": 1.0}, ran_at="2026-01-01T00:00:00Z"))
    broken = upload(**entry("a", {"x": failure("x")}))
    run_chores()
    page = get(client, CASE, kernel="saxpy", case="x")
    [mark] = chart(page, "history")["marks"]
    assert (mark["submission"], mark["text"]) == (broken.pk, "started failing")
    assert "wrong output" in get(client, link(page, "started failing"))


def test_a_long_history_starts_with_its_latest_runs_and_links_to_all(client, upload, monkeypatch):
    monkeypatch.setattr("leaderboard.pages.case.RECENT_POINTS", 2)
    for day in (1, 2, 3):
        upload(**entry("a", {"x": day}, ran_at=f"2026-01-0{day}T00:00:00Z"))
    recent = get(client, CASE, kernel="saxpy", case="x")
    whole = get(client, CASE + link(recent, "Show earlier runs too").removesuffix("#history"))
    for page, times_s in ((recent, [2, 3]), (whole, [1, 2, 3])):
        assert [point[1] for point in chart(page, "history")["series"][0]["points"]] == times_s
    assert len(rows(client, CASE, "runs", kernel="saxpy", case="x")) == 3
