import re
from xml.etree import ElementTree

import pytest

from tests.leaderboard.pages.reading import (
    HOSTILE,
    answer,
    column,
    entry,
    failure,
    get,
    link,
    plain,
    rows,
)
from tests.payloads import case_payload
from tests.zoo.compare.sides import holding

BOARD = "/leaderboard/"


def test_the_board_ranks_as_the_api_does_and_says_who_leads(client, upload):
    upload(**entry("slow", {"x": 4e-3, "y": 4e-3}))
    upload(**entry("fast", {"x": 1e-3, "y": 4e-3}))
    upload(**entry("wrong", {"x": 1e-4, "y": failure("y")}))
    page = get(client, BOARD, kernel="saxpy")
    assert answer(page) == "fast leads at 2.00 ms over 2 cases: 2.00× as fast as slow."
    assert "wrong output at [3]" in page
    assert "Memory" not in page
    api = client.get("/api/v1/leaderboard/", {"kernel": "saxpy", "device": "gpu"}).json()
    ranks = rows(client, BOARD, "ranks", kernel="saxpy")
    assert [(r["rank"], r["implementation"], r["time_s"]) for r in ranks] == [
        (e["rank"], e["implementation"], e["score"]) for e in api["entries"] if e["rank"]
    ]
    assert rows(client, BOARD, "gaps", kernel="saxpy") == [
        {"case": "x", "best_time_s": 1e-3, "fast": 1, "slow": 4, "wrong": pytest.approx(0.1)},
        {"case": "y", "best_time_s": 4e-3, "fast": 1, "slow": 1, "wrong": None},
    ]


def test_memory_stands_beside_the_time_once_an_entry_has_it(client, upload):
    def sized(**sizes):
        return {case: case_payload(case, **holding(size)) for case, size in sizes.items()}

    base = upload(**entry("lean", sized(x=0, y=1024)))
    assert column(rows(client, BOARD, "cases", kernel="saxpy"), "peak_bytes") == [0, 1024]
    upload(**entry("partly", {**sized(x=1), "y": 3.0}))
    ranks = rows(client, BOARD, "ranks", kernel="saxpy", case="x")
    assert column(ranks, "peak_bytes") == [0, 1]
    api = client.get("/api/v1/leaderboard/", {"kernel": "saxpy"}).json()
    assert column(api["entries"], "peak_bytes") == [1024, None]
    assert "1.00 KiB" in get(client, BOARD, kernel="saxpy")
    results = rows(client, "/case/", "results", kernel="saxpy", case="y")
    assert column(results, "peak_bytes") == [1024, None]
    assert set(column(rows(client, BOARD, "wide", kernel="saxpy"), "peak_bytes")) == {
        0,
        1,
        1024,
        None,
    }
    new = upload(**entry("lean", sized(x=0, y=2048)))
    [worst, _] = rows(client, "/compare/", "cases", base=base.pk, new=new.pk)
    assert (worst["verdict"], worst["new_peak_bytes"]) == ("more memory", 2048)


def test_entries_within_noise_share_the_lead(client, upload):
    upload(**entry("a", {"x": 1.0}))
    upload(**entry("b", {"x": 1.005}))
    page = get(client, BOARD, kernel="saxpy")
    assert answer(page).startswith("a and b share the lead within noise")
    assert page.count(">=1<") == 2


def test_an_entry_that_lacks_cases_links_to_a_ranking_on_those_it_has(client, upload):
    upload(**entry("full", {"x": 2.0, "y": 2.0}))
    upload(**entry("part", {"x": 1.0}))
    page = get(client, BOARD + link(get(client, BOARD, kernel="saxpy"), "Rank on its 1 case"))
    assert answer(page).startswith("part leads at 1.00 s over 1 case")
    assert "Ranked on 1 of 2 cases" in plain(page)


def test_a_board_ranked_by_rate_puts_the_highest_first(client, upload):
    for name, rate in (("low", 100), ("high", 400)):
        case = case_payload("x", metrics=[{"name": "gflops", "value": rate}])
        upload(**entry(name, {"x": case}))
    assert answer(get(client, BOARD, kernel="saxpy")) == (
        "high leads at 400 GFLOP/s over 1 case: 4.00× as fast as low."
    )
    [gaps] = rows(client, BOARD, "gaps", kernel="saxpy")
    assert (gaps["best_flops_per_s"], gaps["low"]) == (400e9, 4)


def test_synchronising_and_impossible_entries_are_marked(client, upload):
    metrics = [{"name": "time_s", "value": 1.0}, {"name": "synchronizes", "value": 1}]
    upload(**entry("waits", {"x": case_payload("x", metrics=metrics)}))
    upload(**entry("instant", {"x": 0.0}))
    text = plain(get(client, BOARD, kernel="saxpy"))
    assert "waits synchronises" in text
    assert "instant flagged" in text


def test_the_switches_reach_other_devices_timings_and_branches(client, upload):
    upload(**entry("a", {"x": 1.0}, "one"))
    upload(**entry("a", {"x": 2.0}, "two & more", timing="cold"))
    upload(**entry("a", {"x": 3.0}, "two & more", timing="warm"))
    upload(**entry("a", {"x": 4.0}, "two & more", timing="warm", commit={"branch": "try"}))
    page = get(client, BOARD, kernel="saxpy")
    for choice, score in (("two & more", 2), ("warm", 3), ("try", 4), ("default", 3), ("one", 1)):
        page = get(client, BOARD + link(page, choice))
        assert f"at {score}.00 s" in answer(page)


def test_only_the_owner_promotes_waiting_cases(client, upload, account):
    upload(**entry("a", {"x": 1.0}))
    other = upload(by="ada", **entry("b", {"x": 2.0, "y": 2.0})).account
    assert "1 new or edited case is waiting" in plain(get(client, BOARD, kernel="saxpy"))
    client.force_login(other)
    assert "Promote" not in get(client, BOARD, kernel="saxpy")
    assert client.post("/leaderboard/promote/?kernel=saxpy").status_code == 403
    client.force_login(account)
    page = client.post("/leaderboard/promote/?kernel=saxpy", follow=True).content.decode()
    assert answer(page) == "b is the only ranked entry, at 2.00 s over 2 cases."


def test_an_implementation_keeps_its_colour_on_every_page_and_device(client, upload):
    upload(**entry("first", {"x": 2.0}, "one"))
    upload(**entry("second", {"x": 1.0}, "one"))
    upload(**entry("second", {"x": 1.0}, "two"))
    for path in (
        "/",
        "/submissions/",
        f"{BOARD}?kernel=saxpy&device=two",
        "/case/?kernel=saxpy&case=x",
    ):
        dots = re.findall(r'dot (c\d)"></i>(?:<[^>]*>)*second', get(client, path))
        assert set(dots) == {"c1"}, path


def test_the_wide_table_has_a_column_for_each_axis(client, upload):
    stated = [
        {"name": name, "value": v} for name, v in (("median_us", 2), ("min_us", 1), ("max_us", 5))
    ]
    cases = {
        "a": case_payload("a", metrics=stated, axes={"n": 1, "status": "hot"}),
        "b": case_payload("b", 2.0, samples=[1.0, 2.0, 7.0], axes={"n": 2}),
        "c": failure("c"),
    }
    made = upload(
        **entry("k", cases | {"d": case_payload("d", correctness="skipped", accept=False)})
    )
    found = rows(client, f"/submissions/{made.pk}/", "wide")
    assert column(found, "status") == ["success", "success", "fail", "skip"]
    assert column(found, "n") == [1, 2, None, None]
    assert found[0]["status_"] == "hot"
    times = [[row[key] for key in ("median_s", "min_s", "max_s")] for row in found]
    assert times[:3] == [pytest.approx([2e-6, 1e-6, 5e-6]), [2, 1, 7], [None] * 3]
    assert rows(client, BOARD, "wide", kernel="saxpy")[:2] == found[:2]


def test_the_badge_is_well_formed_svg_with_the_rank(client, upload):
    upload(**entry("a", {"x": 1.0}, HOSTILE))
    upload(**entry("<b>\x07\uffff", {"x": 2.0}, HOSTILE))
    response = client.get("/badge.svg", {"kernel": "saxpy", "implementation": "<b>\x07\uffff"})
    assert response["Content-Type"] == "image/svg+xml"
    image = ElementTree.fromstring(response.content)
    assert image.findall(".//{*}text")[1].text == r"<b>\x07\uffff: #2 of 2"
    assert not image.findall(".//{*}img")
    get(client, "/badge.svg", 404, kernel="saxpy", implementation="c")
