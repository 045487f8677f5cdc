from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.moderation import withdraw
from tests.leaderboard.pages.reading import column, entry, failure, get, link, rows


def test_an_empty_home_shows_the_command_that_fills_it(client, db):
    sync_catalogue()
    page = get(client, "/")
    assert "kernel-zoo run_benchmarks --kernel nms" in page
    board = get(client, link(page, "nms"))
    assert "No results yet" in board
    case = get(client, link(board, "small_64_boxes"))
    assert "1×64×4" in case
    assert "--case small_64_boxes" in case


def test_home_names_the_leader_on_each_device_and_searches(client, upload):
    upload(**entry("a", {"x": 1.0}, "old"))
    upload(**entry("b", {"x": 2.0}, "old"))
    upload(**entry("b", {"x": 0.5}, "new"))
    upload(**entry("c", {"x": 3.0}, "new", kernel_id="team/gemm"))
    found = [(r["kernel"], r["device"], r["leader"]) for r in rows(client, "/", "leaders")]
    assert found == [("saxpy", "new", "b"), ("saxpy", "old", "a"), ("team/gemm", "new", "c")]
    assert column(rows(client, "/", "leaders", q="GEMM new"), "leader") == ["c"]
    assert "No board matches" in get(client, "/", q="nothing")


def test_submissions_are_filtered_and_paged_without_the_withdrawn(client, upload, account):
    made = [upload(**entry("a", {"x": 1.0 + n})) for n in range(52)]
    broken = upload(by="ada", **entry("b", {"x": failure("x")}))
    withdraw(made[-1], account)

    def listed(**query):
        return column(rows(client, "/submissions/", "submissions", **query), "submission")

    assert listed(show="problems") == listed(account="ada") == [broken.pk]
    assert listed(implementation="a", kernel="saxpy") == [each.pk for each in made[-2::-1]]
    older = get(client, "/submissions/" + link(get(client, "/submissions/"), "Older"))
    assert older.count("<tr><td") == 2
