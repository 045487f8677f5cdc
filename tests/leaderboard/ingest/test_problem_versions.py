"""A verdict follows its reference, and a problem that cannot tell right from wrong ranks nobody."""

import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from leaderboard import moderation
from leaderboard.alerts.analysis import analyse_changes
from leaderboard.alerts.models import Alert
from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.jobs.models import Job
from leaderboard.models import Kernel
from leaderboard.models.tokens import account_named
from leaderboard.rankings.leaders import summarise_boards
from tests.leaderboard.boards import FAILED, entry, ranks, run, write_kernel
from tests.leaderboard.pages.test_kernel_settings import confirmation
from zoo.catalog import load_kernel
from zoo.results import CANNOT_TELL

REFERENCE = "from _data import SCALE\n\ndef run(x):\n    return x + SCALE\n"
TOLERANCE = "[tolerances]\nfloat32 = { relative = 1e-5 }\n"
FOREIGN = "f" * 16
BLIND = {
    "accept": False,
    "accept_reason": CANNOT_TELL,
    "error": f"{CANNOT_TELL}: <b>zeros</b> pass",
}


@pytest.fixture
def folder(kernel_root, db):
    folder = write_kernel(kernel_root, a=1000, b=2000)
    (folder / "reference.py").write_text(REFERENCE)
    (folder / "_data.py").write_text("SCALE = 1\n")
    (folder / "kernel.toml").write_text(TOLERANCE)
    return folder


@pytest.fixture
def check(folder, upload):
    """Uploads a run that was checked against the folder as it is, or against the given hash."""

    def store(name, day=1, against=None, by="local", **cases):
        problem_hash = against or hash_of(folder)
        given = run(name, day, "v1", **(cases or {"a": 1, "b": 1}))
        return upload(by=by, **given, problem_hash=problem_hash, runner_id="kernel-zoo")

    return store


def hash_of(folder):
    return load_kernel(folder).problem_hash()


def edit(folder, file="reference.py", text=REFERENCE + "SCALE *= -1\n"):
    (folder / file).write_text(text)
    sync_catalogue()


def accept_problem(*arguments):
    call_command("accept_problem", "--kernel", "saxpy", *arguments, stdout=(out := StringIO()))
    return out.getvalue()


def add_float16_case(folder, relative):
    cases = json.loads((folder / "cases.json").read_text())["cases"][:2]
    half = json.loads(json.dumps(cases[0]).replace("float32", "float16"))
    cases.append(half | {"name": "half", "ranked": False})
    (folder / "cases.json").write_text(json.dumps({"cases": cases}))
    edit(folder, "kernel.toml", f"{TOLERANCE}float16 = {{ relative = {relative} }}\n")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("reference.py", REFERENCE.replace("+", "- 2 *")),
        ("_data.py", "SCALE = 20\n"),
        ("kernel.toml", TOLERANCE.replace("1e-5", "1e-07")),
        ("kernel.toml", f'scratch = ["x"]\n{TOLERANCE}'),
    ],
)
def test_an_edit_takes_the_rank_until_it_is_undone(folder, check, upload, file, text):
    check("ours")
    upload(**run("outside", a=2, b=2))
    before = (folder / file).read_text()
    edit(folder, file, text)
    assert ranks() == {"outside": 1, "ours": None}
    edit(folder, file, before)
    assert ranks() == {"ours": 1, "outside": 2}


def test_every_view_says_why_and_how_to_check_again(folder, check, client):
    stored = check("ours")
    stored.entry_file = "ours.py"
    stored.save()
    job = Job.objects.create(
        **{"kernel": "saxpy", "account": stored.account, "state": "done", "entry": "ours.py"},
        summary="Rank 1 of 1.",
        placement={"rank": 1, "board": "/"},
        submission_ids=[stored.pk],
    )
    assert client.get(f"/api/v1/jobs/{job.pk}/").json()["rank"] == 1
    assert summarise_boards()[0].leaders == ["ours"]
    edit(folder)
    command = "run_benchmarks --kernel saxpy --stale"
    for query in ("", "&preset=smoke", "&case=a"):
        [shown] = client.get(f"/api/v1/leaderboard/?kernel=saxpy{query}").json()["entries"]
        assert (shown["rank"], shown["mismatch"]) == (None, "earlier")
        assert f"{command}`, with `--implementation FILE`" in shown["reason"]
    for page in ("/leaderboard/?kernel=saxpy", f"/submissions/{stored.pk}/"):
        assert command in client.get(page).text
    assert "none ranked" in client.get("/badge.svg?kernel=saxpy").text
    assert client.get("/api/v1/standings/?kernel=saxpy").json()["entries"][0]["solved"] == 0
    assert not summarise_boards()[0].leaders
    assert client.get(f"/api/v1/jobs/{job.pk}/").json()["rank"] is None
    assert "No rank any more" in client.get(f"/jobs/{job.pk}/").text


def test_a_run_from_another_copy_of_the_folder_has_no_rank_and_is_told_so(folder, post):
    answer = post(**run("loose", a=1, b=1), problem_hash=FOREIGN)
    assert "folder that checked it differs from the server's" in answer["warnings"][0]
    assert (entry("loose").rank, entry("loose").mismatch) == (None, "other")
    accept_problem(FOREIGN)
    assert post(**run("loose", a=1, b=1), problem_hash=FOREIGN)["warnings"] == []


def test_runs_under_other_hashes_neither_move_nor_bar_an_entry(folder, check):
    check("ours", 1, a=9, b=FAILED)
    edit(folder)
    assert entry("ours").failed_cases == ()
    check("ours", 2, a=2)
    assert entry("ours", globs=["a"]).score == 2
    check("ours", 3, b=2)
    check("ours", 4, FOREIGN, a=1, b=1)
    check("ours", 5, FOREIGN, a=1, b=FAILED)
    for _ in range(2):
        shown = entry("ours")
        assert (shown.rank, shown.score, shown.newer_submission_id) == (1, 2, None)
        call_command("rebuild", "--kernel", "saxpy", stdout=StringIO())


def test_a_server_without_the_folder_ranks_each_hash_but_pools_none(upload):
    for day, problem_hash, time_s in ((1, "one", 1), (2, "one", 1), (3, "two", 5)):
        upload(**run("ours", day, "v1", a=time_s), problem_hash=problem_hash)
    assert (entry("ours").rank, entry("ours").score) == (1, 5)


def test_only_hashes_that_count_as_one_raise_alerts_against_each_other(folder, check):
    def alerts():
        analyse_changes()
        return list(Alert.objects.filter(retracted=False).values_list("submission", flat=True))

    earlier = hash_of(folder)
    for day in range(1, 9):
        check("ours", day, a=1 + day / 1000, b=1)
    edit(folder)
    first, *_ = [check("ours", day, a=3 + day / 1000, b=FAILED) for day in range(9, 15)]
    assert alerts() == []
    accept_problem(earlier)
    assert alerts() == [first.pk]
    accept_problem(earlier, "--undo")
    assert alerts() == []


def test_the_owner_accepts_an_earlier_hash_after_a_preview(folder, check, client_of):
    check("ours", 1, a=1, b=1)
    earlier = hash_of(folder)
    edit(folder)
    check("new", 2, a=2, b=2)
    Kernel.objects.update(owner=account_named("olga"))

    def change(how, by="olga", **more):
        form = {"action": "problem", "change": how, "hash": earlier, **more}
        return client_of(by).post("/kernel-settings/?kernel=saxpy", form)

    assert change("accept", "bob", confirm=1).status_code == 403
    assert "No entry loses its rank" in change("accept").text
    assert ranks() == {"new": 1, "ours": None}
    change("accept", **confirmation(change("accept")))
    assert ranks() == {"ours": 1, "new": 2}
    assert f"{earlier}: accepted (runs: 1," in accept_problem()
    assert "1 entry loses its rank" in change("undo").text
    change("undo", **confirmation(change("undo")))
    assert ranks() == {"new": 1, "ours": None}


def test_an_acceptance_holds_for_the_folder_that_it_was_given_for(folder, check):
    check("ours", 1, a=1, b=1)
    earlier = hash_of(folder)
    edit(folder)
    check("ours", 2, a=3, b=3)
    accept_problem(earlier)
    add_float16_case(folder, 1e-3)
    assert entry("ours").score == 2
    edit(folder, "_data.py", "SCALE = 100\n")
    assert ranks() == {"ours": None}


def test_new_cases_with_their_tolerance_cost_nobody_a_rank(folder, check):
    check("first")
    first = hash_of(folder)
    add_float16_case(folder, 0.5)
    check("second", a=2, b=2, half=2)
    assert hash_of(folder) != first
    assert ranks() == {"first": 1, "second": 2}
    with pytest.raises(CommandError, match="counts by itself"):
        accept_problem(first, "--undo")
    add_float16_case(folder, 1e-3)
    assert ranks() == {"first": 1, "second": None}


def test_replacing_the_cases_hides_no_tighter_tolerance(folder, check):
    check("ours")
    write_kernel(folder.parent, a=1001, b=2001)
    edit(folder, "kernel.toml", TOLERANCE.replace("1e-5", "1e-07"))
    assert entry("ours").mismatch == "earlier"


@pytest.mark.django_db(transaction=True)
def test_runs_without_a_hash_count_as_checked_against_the_folder_at_the_upgrade(folder, post):
    post(**run("stored", a=1, b=1), runner_id="kernel-zoo")
    call_command("migrate", "leaderboard", "0012", verbosity=0)
    call_command("migrate", verbosity=0)
    # The server has not looked at the folder since.
    edit(folder)
    late = post(**run("late", a=2, b=2), runner_id="kernel-zoo")
    assert "earlier release of the runner" in late["warnings"][0]
    call_command("rebuild", "--kernel", "saxpy", stdout=StringIO())
    assert ranks() == {"late": None, "stored": None}
    edit(folder, text=REFERENCE)
    assert ranks() == {"stored": 1, "late": 2}


def set_aside(client):
    answer = client.get("/api/v1/standings/?kernel=saxpy&kernel=nms").json()
    assert set(answer["kernels"]) == {"saxpy", "nms"} - set(answer["set_aside"])
    return answer["set_aside"]


def test_a_folder_that_cannot_tell_ranks_nobody_until_it_is_edited(folder, check, client):
    check("ours")
    finding = f'[cannot_tell]\nwhy = "zeros pass"\nproblem_hash = "{hash_of(folder)}"\n'
    edit(folder, "kernel.toml", TOLERANCE + finding)
    assert entry("ours").reason == "The problem cannot tell right from wrong: zeros pass"
    assert set_aside(client) == {"saxpy": "zeros pass"}
    edit(folder)
    assert set_aside(client) == {}


def test_a_run_sets_a_kernel_aside_only_while_no_entry_holds_a_rank(folder, check, client):
    check("stray", against=FOREIGN, a=BLIND, b=BLIND)
    assert set_aside(client) == {}
    check("blind", by="bob", a=BLIND, b=BLIND)
    assert set_aside(client) == {"saxpy": "<b>zeros</b> pass"}
    for page in ("leaderboard", "problem", "standings"):
        assert "&lt;b&gt;zeros&lt;/b&gt; pass" in client.get(f"/{page}/?kernel=saxpy").text
    ranked = check("smoke", a=1)
    assert set_aside(client) == {}
    moderation.withdraw(ranked, ranked.account)
    assert set_aside(client) == {"saxpy": "<b>zeros</b> pass"}
    edit(folder)
    assert set_aside(client) == {}


def test_a_kernel_that_is_set_aside_is_out_of_the_denominator(folder, check, upload, client):
    check("ours", a=BLIND, b=BLIND)
    for name, time_s in (("base", 2), ("ours", 1)):
        upload(**run(name, a=time_s), kernel_id="saxpy2")
    Kernel.objects.filter(name="saxpy2").update(baselines={"cuda": "base"})
    best = client.get("/api/v1/standings/?kernel=saxpy*").json()["entries"][0]
    assert (best["implementation"], best["fast_1"], best["attempted"]) == ("ours", 1, 1)


def test_the_pages_show_scratch_inputs_and_a_misspelt_baseline(folder, upload, client):
    edit(folder, "kernel.toml", 'scratch = ["x"]\n[baselines]\ncuda = "libary"\n')
    upload(**run("library", a=1, b=1), device={"name": "GPU", "kind": "cuda"})
    assert "may overwrite a scratch input" in client.get("/problem/?kernel=saxpy").text
    assert "<strong>library</strong> is meant" in client.get("/leaderboard/?kernel=saxpy").text
