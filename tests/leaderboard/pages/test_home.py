from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.moderation import withdraw
from tests.leaderboard.pages.reading import answer, column, entry, failure, get, link, rows
from tests.leaderboard.problem_sets import write_problem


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


def test_a_large_set_is_one_row_until_it_is_chosen_or_searched(client, upload, kernel_root):
    names = [f"level1_{number}" for number in range(1, 15)]
    for name in names:
        write_problem(kernel_root, name)
    write_problem(kernel_root, "alone", "Small")
    sync_catalogue()
    upload(**entry("a", {"published": 1.0}, kernel_id="level1_1"))
    home = get(client, "/")
    assert ">alone<" in home
    assert "level1_2" not in home
    sets = [(r["set"], r["kernels"], r["measured"]) for r in rows(client, "/", "sets")]
    assert sets[:2] == [("Level 1", 14, 1), ("Small", 1, 0)]
    chosen = get(client, link(home, "Level 1"))
    assert ">alone<" not in chosen
    assert "a solves 1 of 14" in answer(get(client, link(chosen, "standings")))
    assert "Start from a file" in get(client, link(chosen, "Problem"))
    assert column(rows(client, "/", "idle", set="Level 1"), "kernel") == names[1:]
    assert column(rows(client, "/", "leaders"), "set") == ["Level 1"]
    assert ">level1_12<" in get(client, "/", q="_12")
    descending = get(client, "/", set="Level 1", idle_sort="-kernel")
    assert descending.index(">level1_10<") < descending.index(">level1_9<")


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
