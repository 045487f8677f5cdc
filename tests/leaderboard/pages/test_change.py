"""Scores over time: on the board, the home page, the list of runs and a commit's page."""

import random
import re

import pytest

from leaderboard import moderation
from leaderboard.alerts import states
from leaderboard.alerts.analysis import analyse_changes
from leaderboard.alerts.models import Alert, State
from leaderboard.ingest.rebuild import rebuild
from tests.leaderboard.boards import FAILED, metrics, ranking, run
from tests.leaderboard.pages.reading import answer, chart, column, get, link, plain, rows

BOARD = "/leaderboard/"


@pytest.fixture
def add(upload):
    """add("a", 3, x=1) is a run of commit 3, on the third day."""

    def store(name, day, kernel="saxpy", device="gpu", commit=None, **cases):
        about = {"id": f"{day:x}" * 40, "subject": f"Step {day}", "author": "Ada", **(commit or {})}
        document = run(name, day, f"{name}{day}", **cases)
        return upload(**document, kernel_id=kernel, device={"name": device}, commit=about)

    return store


@pytest.fixture
def history(add):
    """history("a", 1, 1, 2) is three analysed runs, with these times for the case x."""

    def store(name, *times, **more):
        runs = [add(name, day, x=time_s, **more) for day, time_s in enumerate(times, start=1)]
        analyse_changes()
        return runs

    return store


def shown_changes(page, table):
    """The colour and the text of each change in a table."""
    part = re.search(rf'id="{table}".*?</table>', page, re.DOTALL)[0]
    found = re.findall(r'change strong (\w+)"[^>]*>(.*?)</a>', part, re.DOTALL)
    return [(tone, plain(text)) for tone, text in found]


def said(page, element):
    return plain(re.search(rf'<p id="{element}">(.*?)</p>', page, re.DOTALL)[1])


def lines(page):
    series = chart(page, "history")["series"]
    return {line["name"]: [pytest.approx(point[1]) for point in line["points"]] for line in series}


def changes(client):
    found = rows(client, "/", "changes")
    return [
        (row["implementation"], row["change"], row["ratio"] and round(row["ratio"], 6))
        for row in found
    ]


def test_a_board_charts_each_score_and_the_record_with_who_set_it(client, add):
    add("a", 1, x=4, y=16)
    add("b", 2, x=2, y=8)
    add("a", 3, x=1, y=4)
    add("a", 4, x=3, y=3)
    add("b", 5, x=1)
    page = get(client, BOARD, kernel="saxpy")
    assert lines(page) == {"a": [8, 2, 3], "b": [4]}
    assert [score for _, score in chart(page, "history")["record"]] == pytest.approx([8, 4, 2])
    assert said(page, "record") == (
        "The record for one run is 2.00 s, set by a on 2026-01-03 at 33333333: "
        "4.00× as fast as the first."
    )
    assert "1 run that failed or lacked some of these cases is left out" in page
    assert lines(get(client, BOARD, kernel="saxpy", case="x")) == {"a": [4, 1, 3], "b": [2, 1]}


def test_a_runs_score_is_the_boards_under_any_weights(client, add):
    rng = random.Random(3)
    for day in range(1, 6):
        add(f"k{day}", day, **{f"c{n}": rng.lognormvariate(-9, 3) for n in range(6)})
    weights = {f"c{n}": rng.choice((0, 1, 7)) for n in range(5)}
    rules = [f"{name}:{weight}" for name, weight in weights.items()]
    found = rows(client, BOARD, "scores", kernel="saxpy", weight=rules)
    expected = {each.implementation: each.score for each in ranking(weights=weights).ranked}
    assert {row["implementation"]: row["time_s"] for row in found} == pytest.approx(expected)


def test_no_record_goes_to_wrong_withdrawn_or_branch_code(client, add, account):
    add("a", 1, x=4, y=4)
    add("a", 2, x=3, y=3)
    add("wrong", 3, x=1, y=FAILED)
    add("wrong", 3, x=1)
    moderation.withdraw(add("a", 4, x=1, y=1), account)
    add("a", 5, x=1, y=1, commit={"branch": "try"})
    rebuild("saxpy")
    page = get(client, BOARD, kernel="saxpy", case="x", branch="try")
    assert "is 3.00 s, set by a" in said(page, "record")
    assert lines(page) == {"a": [4, 3, 1]}


def test_the_record_of_a_rate_is_the_highest(client, add):
    for day, rate in enumerate((300, 300, 300, 300, 200), start=1):
        add("a", day, x=metrics(gbps=rate))
    analyse_changes()
    assert "is 300 GB/s" in said(get(client, BOARD, kernel="saxpy"), "record")
    assert changes(client) == [("a", "slower", 1.5)]
    assert rows(client, "/submissions/", "submissions")[0]["change"] == pytest.approx(1.5)


def test_of_a_very_long_history_each_board_reads_its_newest_runs(client, add, monkeypatch):
    monkeypatch.setattr("leaderboard.series.scores._MOST_RESULTS", 2 * 51)
    add("old", 1, x=3)
    for day in (4, 2, 3):
        add("a", day, x=day)
        add("a", day, "other", x=1)
    assert lines(get(client, BOARD, kernel="saxpy")) == {"a": [3, 4]}
    assert column(rows(client, "/", "leaders"), "leader") == ["a", "old"]


def test_history_can_go_by_commit(client, add):
    for name, day in (("a", 1), ("b", 1), ("a", 9)):
        add(name, day, x=day)
    for path in (f"{BOARD}?kernel=saxpy", "/case/?kernel=saxpy&case=x"):
        drawn = chart(get(client, f"{path}&by=commit"), "history")
        assert drawn["labels"] == ["11111111", "99999999"]
        assert [[point[0] for point in line["points"]] for line in drawn["series"]] in (
            [[0, 1], [0]],
            [[0], [0, 1]],
        )
        assert drawn["subjects"]["99999999"] == "Step 9 (Ada)"


def test_a_lone_entry_shows_each_cases_time_rate_trend_and_latest_step(client, history):
    history("a", *[metrics(time_s=t, items_per_s=2e6) for t in (6, 6, 6, 6, 2.012, 1.988)], y=2)
    x, y = rows(client, BOARD, "cases", kernel="saxpy")
    assert (x["time_s"], x["rate"], x["change"]) == pytest.approx((1.988, 2e6, 1 / 3), rel=1e-3)
    assert y == {"case": "y", "time_s": 2} | dict.fromkeys(
        ["rate", "noise", "peak_bytes", "change"]
    )
    page = get(client, BOARD, kernel="saxpy")
    assert shown_changes(page, "cases") == [("good", "3.00× faster")]
    assert ("2.00M/s" in page, page.count('class="trend c0"'), "1.00×" in page) == (True, 2, False)


def test_the_board_names_the_cases_that_its_leader_loses(client, add):
    add("a", 1, w=1, x=3, y=2, z=1.001)
    add("b", 1, w=99, x=1, y=1, z=1)
    assert said(get(client, BOARD, kernel="saxpy"), "losses") == (
        "a loses 2 cases by more than noise: x (3.00× to b), y (2.00× to b)."
    )


def test_home_names_a_new_leader_and_a_failure_until_it_is_fixed(client, add):
    add("a", 1, x=4)
    add("b", 1, x=3)
    assert changes(client) == []
    add("c", 2, x=1)
    page = get(client, "/")
    assert answer(page).startswith("c took the lead on saxpy")
    assert "The leading score, from 3.00 s to 1.00 s" in page
    add("c", 5, x=FAILED)
    analyse_changes()
    assert changes(client) == [("c", "fails", None)]
    add("c", 6, x=1)
    analyse_changes()
    assert changes(client) == [("c", "won", None)]


def test_home_gives_the_total_of_a_drift(client, upload):
    for day, time_s in enumerate([1] * 5 + [1.56 ** (n / 18) for n in range(18)] + [1.56] * 5, 1):
        upload(**run("a", day, x=time_s))
    analyse_changes()
    assert changes(client) == [("a", "slower", pytest.approx(1.56, rel=0.02))]
    assert [tone for tone, _ in shown_changes(get(client, "/"), "leaders")] == ["bad"]


def test_a_small_gain_hides_no_slowdown_whose_alert_is_open(client, history, account):
    history("a", *[1] * 4, *[2] * 4, *[1.86] * 4)
    page = get(client, "/")
    assert answer(page).startswith("a got 1.86× slower on saxpy")
    assert shown_changes(page, "leaders") == [("bad", "1.86× slower")]
    assert shown_changes(get(client, BOARD, kernel="saxpy"), "cases") == [("bad", "1.86× slower")]
    states.decide(Alert.objects.get(), account, State.ACCEPTED, "rounds correctly now")
    assert shown_changes(get(client, "/"), "leaders") == [("good", "7.5% faster")]


def test_a_slowdown_that_was_won_back_shows_as_that(client, history):
    history("a", *[1] * 4, *[2] * 4, *[1] * 4)
    assert changes(client) == [("a", "faster", 0.5)]


def test_beside_the_leader_stands_only_its_own_change(client, history):
    history("leader", 1)
    history("other", 2, 2, 2, 2, 4, 4)
    assert changes(client) == [("other", "slower", 2)]
    assert "slower" not in re.search(r'id="leaders".*?</table>', get(client, "/"), re.DOTALL)[0]


def test_noise_and_a_spike_are_no_change_but_steady_tuning_is(client, history):
    rng = random.Random(5)
    history("jumpy", *[rng.lognormvariate(0, 0.06) for _ in range(15)], kernel="noisy")
    history("spiky", 2, 2, 2, 2, 3, 2, kernel="spiky")
    history("tuned", *[0.8**day for day in range(15)])
    assert [found[:2] for found in changes(client)] == [("tuned", "faster")]


def test_one_run_alone_is_marked_unconfirmed(client, history):
    history("a", 2, 2, 2, 2, 1)
    assert "unconfirmed" in get(client, "/submissions/")


def test_rows_of_runs_have_their_score_change_and_alert(client, add):
    for day in range(1, 7):
        add("a", day, x=1, y=4)
    slow = add("a", 7, x=4, y=4)
    part = add("a", 8, x=4)
    analyse_changes()
    figures = {
        row["submission"]: (row["score"], row["change"], row["alert"])
        for row in rows(client, "/submissions/", "submissions")
    }
    assert figures[slow.pk] == pytest.approx((4, 4, slow.alert.pk))
    assert figures[part.pk] == (4, None, None)
    assert "(4.00 s)" in get(client, "/submissions/")
    problems = rows(client, "/submissions/", "submissions", show="problems")
    assert column(problems, "submission") == [slow.pk]


def test_a_commit_shows_what_began_with_it_on_every_board_worst_first(client, add, history):
    after = {"fast": 0.5, "same": 1.01, "slow": 1.5, "slowest": 3, "broken": FAILED}
    for kernel, time_s in after.items():
        history("a", 1, 1, 1, 1, time_s, time_s, kernel=kernel, y=1)
    add("a", 5, "slow", "other", x=1, y=1)
    add("a", 5, "same", commit={"dirty": True}, x=99, y=99)
    found = rows(client, "/commit/", "changes", id="5555555")
    assert [(row["kernel"], row["verdict"]) for row in found] == [
        ("broken", "newly failing"),
        ("slowest", "slower"),
        ("slow", "slower"),
        ("same", "no change found"),
        ("fast", "faster"),
        ("slow", "not compared"),
    ]
    worst = found[1]
    assert (worst["worst_case"], worst["worst_ratio"]) == ("x", pytest.approx(3))
    assert worst["parent"] == "4" * 40
    page = get(client, "/commit/", id="5555")
    assert "Step 5 by Ada" in plain(page)
    assert answer(page).startswith(
        "a of broken starts to fail on gpu. It was run on 5 kernels and 2"
    )
    assert (link(page, "←"), link(page, "→")) == (
        f"/commit/?id={'4' * 40}",
        f"/commit/?id={'6' * 40}",
    )


def test_a_branchs_commit_links_to_the_comparison_with_its_base(client, add):
    base = add("a", 1, x=1)
    add("a", 2, x=5)
    new = add("a", 3, x=2, commit={"branch": "try", "base": "1" * 40})
    assert f"/compare/?base={base.pk}&amp;new={new.pk}" in get(client, "/commit/", id="3" * 40)


def test_commits_are_listed_and_searched(client, add):
    assert "No run names a commit yet" in answer(get(client, "/commit/"))
    for day in (1, 3, 2):
        add("a", day, x=1)
    assert column(rows(client, "/commit/", "commits"), "subject") == ["Step 3", "Step 2", "Step 1"]
    assert column(rows(client, "/commit/", "commits", id="step 2"), "subject") == ["Step 2"]
    assert "No run is of a commit" in answer(get(client, "/commit/", 404, id="fedcba9"))


def test_the_case_page_counts_the_runs_behind_each_figure(client, upload):
    upload(**run("once", 1, "v", x=1))
    assert "Each from one run." in get(client, "/case/", kernel="saxpy", case="x")
    for day in (1, 2, 3):
        upload(**run("thrice", day, "v", x=2))
    assert column(rows(client, "/case/", "results", kernel="saxpy", case="x"), "run_count") == [
        1,
        3,
    ]
