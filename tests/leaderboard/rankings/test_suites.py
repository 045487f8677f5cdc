"""Suites change: cases come and go, and so do folders, timing methods and trunks."""

import json
import shutil

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from leaderboard import moderation
from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.models import Board, Case, CaseState, Kernel, Submission
from tests.leaderboard.boards import (
    FAILED,
    SKIPPED,
    UNCHECKED,
    entry,
    ranking,
    ranks,
    run,
    write_kernel,
)
from tests.leaderboard.pages.reading import answer, get, link, plain
from tests.payloads import payload

pytestmark = pytest.mark.django_db
ADOPT = "?adopt_cases=1"


def counted():
    return [case.name for case in ranking().cases]


def withdraw(receipt):
    stored = Submission.objects.get(pk=receipt["id"])
    moderation.withdraw(stored, stored.account)
    return stored


def test_a_case_that_left_the_suite_is_told_everywhere_until_the_owner_adopts(client, post):
    post(**run("k", 1, a=1, b=1), commit={"id": "old"})
    [warning] = post(**run("k", 2, a=5), commit={"id": "new"})["warnings"]
    assert "older version, submission" in warning
    assert "lacks b. If the suite has changed" in warning
    board = plain(get(client, "/leaderboard/", kernel="saxpy"))
    assert "k shows an older version: its newest run lacks b." in board
    assert "(older version)" in get(client, "/badge.svg", kernel="saxpy")

    again = post(query=ADOPT, **run("k", 2, a=5), commit={"id": "new"})
    assert (again["status"], counted(), entry("k").score) == (200, ["a"], 5)
    assert again["warnings"][0].startswith("Retired, as this run lacks them: b.")
    assert "older version" not in get(client, "/leaderboard/", kernel="saxpy")


def test_adopting_takes_new_cases_in_and_leaves_skipped_ones_alone(post):
    post(**run("k", 1, a=1, b=1, c=1))
    post(by="bob", **run("other", 1, theirs=1))
    receipt = post(query=ADOPT, **run("k", 2, a=1, b=SKIPPED, new=1))
    assert counted() == ["a", "b", "new"]
    assert [case.name for case in ranking().waiting] == ["theirs"]
    assert not any("waiting" in warning for warning in receipt["warnings"])


def test_only_the_owner_or_an_admin_adopts_and_a_refusal_stores_nothing(post, admin_user):
    post(**run("k", a=1))
    refused = post(by="bob", query=ADOPT, **run("other", b=1))
    assert (refused["status"], Submission.objects.count()) == (403, 1)
    assert "its owner, local," in refused["errors"][0]["message"]
    assert post(by="bob", query="?adopt_cases=0", **run("other", b=1))["status"] == 201
    assert post(query="?adopt_cases=perhaps")["status"] == 400
    post(by=admin_user.username, query=ADOPT, **run("third", c=1))
    assert counted() == ["c"]


@pytest.mark.parametrize(
    "overrides", [run("k", 2), run("k", 2, b=1) | {"commit": {"branch": "try"}}]
)
def test_a_run_of_no_case_or_of_a_branch_is_not_adopted(post, overrides):
    post(**run("k", a=1))
    assert "not adopted" in post(query=ADOPT, **overrides)["warnings"][0]
    assert counted() == ["a"]


def test_an_import_adopts_too(api):
    for name, rows, more in (("t", "1,1\n2,1", ""), ("t", "2,1\n3,1", "&adopt_cases=1")):
        address = f"/api/v1/imports/?kernel=saxpy&name={name}.csv{more}"
        assert api.post(address, f"N,A (ms)\n{rows}\n", "text/csv").status_code == 201
    assert ([case.axes["N"] for case in ranking().cases], ranks()) == ([2, 3], {"A": 1})


def test_withdrawing_undoes_an_adoption_unless_a_later_one_stands(post):
    post(**run("k", 1, a=1, b=1))
    first, second = (post(query=ADOPT, **run("k", day, a=1, c=1)) for day in (2, 3))
    withdraw(first)
    assert counted() == ["a", "c"]
    stored = withdraw(second)
    assert (counted(), ranking().waiting) == (["a", "b"], ())
    moderation.reinstate(stored)
    assert counted() == ["a", "c"]


@pytest.mark.parametrize("kept", [{}, {"a": 1}])
def test_promoting_a_renamed_case_retires_its_old_name(client_of, upload, kept):
    upload(**run("k", 1, **kept, old=1))
    upload(**run("k", 2, **kept, new=4))
    owner = client_of("local")
    assert "That also retires old" in get(owner, "/leaderboard/", kernel="saxpy")
    owner.post("/leaderboard/promote/?kernel=saxpy")
    assert (counted(), entry("k").rank) == ([*kept, "new"], 1)


def test_promoting_a_newcomers_case_retires_nothing(upload):
    kernel = upload(**run("k", a=1, b=1)).kernel
    upload(by="bob", **run("other", 2, c=1))
    moderation.promote(kernel)
    assert counted() == ["a", "b", "c"]


def test_promote_leaves_out_a_withdrawn_case(post):
    post(**run("k", 1, a=1))
    withdraw(post(by="bob", **run("other", 2, a=1, typo=1)))
    post(**run("k", 3, a=1, b=1))
    moderation.promote(Kernel.objects.get())
    assert (counted(), ranks()) == (["a", "b"], {"k": 1})


@pytest.mark.parametrize("has_results", [False, True])
def test_a_retired_case_stays_retired_when_the_folder_is_edited(kernel_root, upload, has_results):
    folder = write_kernel(kernel_root, a=1000, b=2000)
    sync_catalogue()
    if has_results:
        upload(**run("k", a=1, b=1))
    retired = Case.objects.get(kernel__name="saxpy", name="b")
    moderation.set_aside(retired.kernel, [retired.pk], CaseState.RETIRED)
    (folder / "kernel.toml").write_text('title = "Another title"')
    sync_catalogue()
    retired.refresh_from_db()
    assert (retired.kernel.title, retired.state) == ("Another title", "retired")


def test_a_kernel_whose_folder_is_deleted_goes_on_as_an_external_one(kernel_root, upload):
    folder = write_kernel(kernel_root, a=1000)
    upload(**run("checked", a=2))
    upload(by="bob", **run("unchecked", a=UNCHECKED))

    def state():
        sync_catalogue()
        kernel = Kernel.objects.find("saxpy")
        return kernel.defined, kernel.owner and kernel.owner.username, ranks()

    before = state()
    shutil.rmtree(folder)
    assert state() == (False, None, {"unchecked": 1, "checked": 2})
    write_kernel(kernel_root, a=1000)
    assert state() == before == (True, None, {"checked": 1, "unchecked": None})


def test_a_deleted_folder_with_no_results_leaves_no_trace(kernel_root, client, upload):
    folder = write_kernel(kernel_root, a=1000)
    sync_catalogue()
    shutil.rmtree(folder)
    sync_catalogue()
    assert "saxpy" not in get(client, "/") + get(client, "/api/v1/kernels/")
    upload(**run("k", x=1))
    assert (counted(), ranks()) == (["x"], {"k": 1})


def test_a_command_with_another_kernel_path_deletes_no_folder(kernel_root, monkeypatch):
    write_kernel(kernel_root, a=1000)
    sync_catalogue()
    monkeypatch.delenv("ZOO_KERNEL_PATH")
    sync_catalogue()
    assert Kernel.objects.find("saxpy").defined


def test_reading_the_catalogue_derives_nothing_anew(kernel_root, client, upload):
    upload(**run("k", a=UNCHECKED))
    write_kernel(kernel_root, a=1000)
    get(client, "/api/v1/kernels/")
    assert not json.loads(get(client, "/api/v1/kernels/saxpy/"))["defined"]
    sync_catalogue()
    assert ranks() == {"k": None}


def test_the_default_board_follows_a_change_of_timing(post):
    for name in "abc":
        post(**run(name, 1, x=1), timing="old")
    # Another tool's one-off import is no change of timing.
    post(**run("imported", 2, x=1), timing="nvbench")
    assert ranking().board.timing == "old"
    [moved] = post(**run("a", 3, x=1), timing="new")["warnings"]
    assert "is now this device's default" in moved
    assert ranking().board.timing == "new"
    [warning] = post(by="bob", **run("late", 3, x=1), timing="old")["warnings"]
    assert 'not on the default board of this device, which is timed by "new"' in warning
    Kernel.objects.update(default_timing="old")
    assert Board.objects.find(Kernel.objects.get()).timing == "old"


def test_retrying_an_old_job_brings_back_neither_its_cases_nor_its_timing(post):
    def job(day, number, timing, **cases):
        commit = {"id": str(number), "time": f"2025-06-0{number}T00:00:00Z"}
        return post(query=ADOPT, **run("k", day, **cases), commit=commit, timing=timing)

    job(1, 1, "wall", old=1)
    job(2, 2, "wall", old=1)
    job(3, 3, "events", new=1)
    assert "those of a newer commit have been" in job(4, 1, "wall", old=1)["warnings"][0]
    assert (counted(), ranking().board.timing) == (["new"], "events")


def test_a_trunk_of_another_name_is_pointed_out(client_of, post):
    document = run("k", x=1) | {"commit": {"branch": "develop"}}
    [warning] = post(**document)["warnings"]
    assert "its board is empty. If this branch is your trunk" in warning
    owner = client_of("local")
    page = get(owner, "/leaderboard/", kernel="saxpy")
    assert "k is the only" in answer(get(owner, "/leaderboard/" + link(page, "develop")))
    assert link(page, "make it the default branch").startswith("/kernel-settings/")
    file = {"file": SimpleUploadedFile("run.json", json.dumps(payload(**document)).encode())}
    stored = owner.post("/upload/", file, follow=True).content.decode()
    assert 'class="notice warning" role="status">It is on the branch' in stored


def test_with_only_smoke_runs_the_board_ranks_on_those_and_says_so(kernel_root, client, upload):
    write_kernel(kernel_root, a=1000, b=1500, c=4000)
    upload(**run("k", a=1, b=4), device={"name": "GPU", "kind": "cuda"})
    upload(**run("wrong", a=0.1, b=0.1, c=FAILED), device={"name": "GPU"})
    page = get(client, "/leaderboard/", kernel="saxpy")
    assert answer(page) == "k is the only ranked entry, at 2.00 s over 2 cases."
    assert "No entry has run all 3 cases, so these ranks are over the preset smoke" in plain(page)
    assert "run_benchmarks --kernel saxpy --device cuda --stale" in page
    assert "No entry is ranked" in answer(get(client, "/leaderboard/" + link(page, "all")))
    assert "smoke only" in get(client, "/")
    assert "k: #1 of 1 on smoke" in get(client, "/badge.svg", kernel="saxpy")


def test_promoting_after_a_long_history_ranks_the_cases_of_its_newest_run(upload, client):
    for day, cases in enumerate(("ab", "abc", "bde", "def"), start=1):
        upload(**run("k", day, f"v{day}", **dict.fromkeys(cases, day)))
    assert "older version" in client.get("/").content.decode()
    moderation.promote(Kernel.objects.get(name="saxpy"))
    assert ([case.name for case in ranking().cases], ranking().ranked[0].score) == (list("def"), 4)
