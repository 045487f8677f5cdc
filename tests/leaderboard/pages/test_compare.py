import pytest

from leaderboard.models import Document
from tests.leaderboard.boards import metrics
from tests.leaderboard.pages.reading import answer, column, entry, failure, get, link, plain, rows
from tests.payloads import case_payload
from zoo.compare.comparing import compare

COMPARE = "/compare/"


def test_two_submissions_get_the_verdicts_of_the_comparison_module(client, upload):
    before = {"same": 1.0, "slow": 1.0, "fast": 1.0, "broke": 1.0, "gone": 1.0}
    after = {"same": 1.01, "slow": 2.0, "fast": 0.5, "broke": failure("broke"), "added": 1.0}
    base = upload(**entry("a", before, environment={"driver": "570", "clock": "1"}))
    new = upload(**entry("a", after, environment={"driver": "580", "clock": "1"}))
    query = {"base": base.pk, "new": new.pk}
    found = [(r["case"], r["verdict"], r["ratio"]) for r in rows(client, COMPARE, "cases", **query)]
    expected = compare([Document.objects.read(base.pk)], [Document.objects.read(new.pk)])
    assert found == [(case.id, case.verdict, case.ratio) for case in expected.cases]
    assert [case for case, *_ in found] == ["broke", "slow", "gone", "same", "fast", "added"]
    differences = rows(client, COMPARE, "differences", **query)
    assert differences == [{"what": "driver", "base": "570", "new": "580"}]
    assert "Compare regression" in plain(get(client, COMPARE, **query))


def test_entries_are_compared_on_the_latest_run_of_each_case(client, upload):
    def run(name, times, day):
        code = {"name": name, "source_hash": name, "source": {f"{name}.py": f"{name} = 1"}}
        upload(**entry(name, times, ran_at=f"2026-01-0{day}T00:00:00Z") | {"implementation": code})

    run("lead", {"x": 1.0, "y": 1.0}, 1)
    run("chaser", {"x": 4.0, "y": 4.0}, 1)
    run("chaser", {"y": 1.0}, 2)
    page = get(client, link(get(client, "/leaderboard/", kernel="saxpy"), "3.16×"))
    assert answer(page) == "By geometric mean the new side takes 2.00× as long. 1 slower 1 same"
    diff = get(client, COMPARE + link(page, "Source diff").removesuffix("#source"))
    assert "lead.py → chaser.py" in diff


def test_two_clicks_choose_the_sides(client, upload):
    upload(**entry("a", {"x": 1.0}))
    upload(**entry("a", {"x": 0.5}))
    page = get(client, COMPARE + link(get(client, COMPARE), "As base"))
    assert answer(page) == "Now choose the new side."
    assert "2.00× as long" in answer(get(client, COMPARE + link(page, "As new")))


def test_copies_of_one_source_are_said_to_differ_by_the_machine(client, upload):
    def run(name, source_hash, time):
        code = {"name": name, "source_hash": source_hash}
        return upload(**entry(name, {"x": time}) | {"implementation": code}).pk

    first, copy, other = run("a", "one", 1.0), run("b", "one", 2.0), run("c", "two", 2.0)
    assert "comes from the machine" in plain(get(client, COMPARE, base=first, new=copy))
    assert "comes from the machine" not in plain(get(client, COMPARE, base=first, new=other))


def test_the_answer_says_if_the_machines_differ(client, upload):
    base, new = (upload(**entry("a", {"x": 1.0}, environment={"host": host})) for host in "ab")
    assert "ran on different machines" in answer(get(client, COMPARE, base=base.pk, new=new.pk))


@pytest.mark.parametrize("hashed", [{}, {"source_hash": "stale"}])
def test_sources_that_differ_are_never_called_the_same(client, upload, hashed):
    base, new = (
        upload(implementation={"name": "a", "source": {"k.py": text}, **hashed}) for text in "12"
    )
    query = {"base": base.pk, "new": new.pk}
    assert column(rows(client, COMPARE, "differences", **query), "what") == ["source"]
    assert "same source" not in plain(get(client, COMPARE, **query))


@pytest.mark.parametrize(
    ("other", "regresses"),
    [
        ({"implementation": {"name": "rival"}}, False),
        ({"device": {"name": "smaller"}}, False),
        ({"by": "bob"}, False),
        ({"by": "pulls", "commit": {"id": "abc", "branch": "try"}}, True),
    ],
)
def test_only_the_same_entry_on_the_same_device_regresses(client, upload, other, regresses):
    base, new = upload(**entry("a", {"x": 1.0})), upload(**entry("a", {"x": 3.0}) | other)
    page = get(client, COMPARE, base=base.pk, new=new.pk)
    assert "3.00× as long" in answer(page)
    assert ("Compare regression" in plain(page)) == regresses


def test_two_kernels_are_no_regression_of_each_other(client, upload):
    base = upload(**entry("a", {"x": 1.0}))
    alike, unlike = (upload(**entry("a", {case: 3.0}, kernel_id=f"k{case}")) for case in "xy")
    page = get(client, COMPARE, base=base.pk, new=alike.pk)
    assert "3.00× as long" in answer(page)
    assert "Compare regression" not in plain(page)
    page = get(client, COMPARE, base=base.pk, new=unlike.pk)
    assert answer(page).startswith("These are runs of different kernels, with no case in common")
    assert "regression" not in page


@pytest.mark.parametrize(
    ("typed", "status", "cause"),
    [("1o", 400, "is not a whole number"), ("999999", 404, "There is no submission 999999")],
)
def test_a_mistyped_id_keeps_the_form(client, upload, typed, status, cause):
    page = get(client, COMPARE, status, base=typed, new=upload().pk)
    assert cause in plain(page)
    assert f'name="base" value="{typed}"' in page


def test_the_same_entrys_runs_are_offered_first_and_any_can_be_found(client, upload):
    own = [
        upload(**entry("a", {"x": n}, commit={"id": f"c{n}", "subject": f"Step {n}"}))
        for n in (1, 2)
    ]
    rival = upload(**entry("b", {"x": 1}))
    for number in range(35):
        upload(**entry("c", {"x": 1 + number}, device="other"))

    def offered(**query):
        return column(rows(client, COMPARE, "submissions", new=own[1].pk, **query), "submission")

    assert offered()[:2] == [own[0].pk, rival.pk]
    assert offered(q="step 1 SAXPY") == [own[0].pk]


def test_ticked_runs_are_compared_with_the_earlier_as_the_base(client, upload):
    new, base, third = (upload(ran_at=f"2026-01-0{day}T00:00:00Z").pk for day in (2, 1, 3))
    assert client.get(COMPARE, {"run": [new, base]}).url == f"/compare/?base={base}&new={new}"
    assert client.get(COMPARE, {"run": new}).url == f"/compare/?new={new}"
    assert "3 runs are ticked" in get(client, COMPARE, 400, run=[new, base, third])


def test_other_metrics_stand_side_by_side_with_what_differs_first(client, upload):
    def run(name, registers, time_s):
        figures = {"time_s": time_s, "tile": 64, "registers": registers}
        return upload(**entry(name, {"x": case_payload("x", **metrics(**figures))})).pk

    base, new = run("a", 32, 1.0), run("b", 48, 2.0)
    assert rows(client, COMPARE, "metrics", base=base, new=new) == [
        {"case": "x", "metric": "registers", "base": 32, "new": 48, "ratio": 1.5},
        {"case": "x", "metric": "tile", "base": 64, "new": 64, "ratio": 1},
    ]
    assert rows(client, "/case/", "metrics", kernel="saxpy", case="x") == [
        {"metric": "tile", "a": 64, "b": 64},
        {"metric": "registers", "a": 32, "b": 48},
    ]
