from leaderboard.models import Document
from tests.leaderboard.pages.reading import answer, entry, failure, get, link, plain, rows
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
    page = get(client, COMPARE + link(get(client, COMPARE), "As base"))
    upload(**entry("a", {"x": 0.5}))
    assert answer(page) == "Now choose the new side."
    assert "within 0.5%" in answer(get(client, COMPARE + link(page, "As new")))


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
