"""A kernel's owner, its default board and the run that settled its cases are stored."""

import pytest
from django.core.management import call_command

from leaderboard import moderation, ownership
from leaderboard.models import Kernel, Submission
from leaderboard.models.tokens import account_named
from tests.leaderboard.boards import metrics, ranking, ranks, run
from tests.leaderboard.pages.reading import get

pytestmark = pytest.mark.django_db
TABLE = "N,Triton,Torch,Ours\n1024,2.5,4.25,1.5\n"


def withdraw(stored):
    moderation.withdraw(stored, stored.account)


def state():
    """Before and after a rebuild."""

    def read():
        board = ranking().board
        return board.kernel.owner.username, board.device.name, board.timing, ranks()

    before = read()
    call_command("rebuild", kernel="saxpy")
    assert read() == before
    return before


def test_withdrawing_the_first_run_gives_away_neither_the_kernel_nor_its_cases(upload):
    first = upload(by="ada", **run("first", a=1))
    upload(by="bob", **run("other", z=1))
    last = upload(by="ada", **run("last", a=2))
    withdraw(first)
    assert state() == ("ada", "sm_90", "unspecified", {"last": 1, "other": None})
    withdraw(last)
    assert state() == ("ada", "sm_90", "unspecified", {"other": 1})


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.parametrize("old_timing", ["old", "new"])
def test_a_name_that_was_freed_and_taken_stays_with_its_new_owner(
    upload, post, is_deleted, old_timing
):
    old = upload(by="ada", **run("old", a=metrics(gflops=5)), timing=old_timing)
    post(by="ada", query="?adopt_cases=1", **run("old", 2, b=metrics(gflops=5)), timing=old_timing)
    moderation.promote_chosen(old.kernel, old.kernel.cases.values_list("pk", flat=True))
    ownership.rank_by(Kernel.objects.lock("saxpy"), "flops")
    adas = list(Submission.objects.all())
    if is_deleted:
        ownership.delete(Kernel.objects.lock("saxpy"), old.account)
    for each in adas:
        withdraw(each)
    upload(by="eve", **run("hers", z=1), timing="new")
    for each in adas:
        moderation.reinstate(each)
        *shown, places = state()
        assert (*shown, places["hers"]) == ("eve", "sm_90", "new", 1)


def test_an_owner_with_no_runs_keeps_a_kernel_whose_runs_are_replaced(upload):
    mistake = upload(by="ci", **run("k", 1, a=1))
    ownership.hand_over(mistake.kernel, account_named("ada"))
    withdraw(mistake)
    upload(by="ci", **run("k", 2, b=1))
    assert state() == ("ada", "sm_90", "unspecified", {"k": 1})


@pytest.mark.parametrize("elsewhere", [{"timing": "other"}, {"device": {"name": "other"}}])
def test_withdrawing_moves_no_default_board_that_still_has_entries(upload, elsewhere):
    first = upload(**run("a", 1, x=1))
    upload(**run("b", 2, x=1), **elsewhere)
    bobs = upload(by="bob", **run("c", 3, x=1))
    withdraw(first)
    assert state() == ("local", "sm_90", "unspecified", {"c": 1})
    withdraw(bobs)
    assert ranks() == {"b": 1}
    moderation.reinstate(first)
    assert ranks() == {"a": 1}
    upload(**run("d", 4, x=2), **elsewhere)
    assert ranks() == {"b": 1, "d": 2}


def import_table(client, unit, kernel="saxpy"):
    address = f"/api/v1/imports/?name=t.csv&kernel={kernel}&metric={unit}"
    return client.post(address, TABLE, "text/csv").json()["submissions"]


def test_the_runs_of_one_import_are_withdrawn_and_reinstated_together(client_of):
    ada = client_of("ada")
    wrong = [each["id"] for each in import_table(ada, "GB/s")]
    import_table(ada, "ms")
    import_table(client_of("bob"), "GB/s", "bobs")
    route = f"/submissions/{wrong[1]}/"
    assert ada.post(f"/api/v1{route}withdraw/?whole_file=1").json()["changed_ids"] == wrong
    assert (ranks(), len(ranks(kernel="bobs"))) == ({"Ours": 1, "Triton": 2, "Torch": 3}, 3)
    assert "Reinstate all 3 runs of its file" in get(ada, route)
    ada.post(f"{route}reinstate/", {"whole_file": "1"})
    assert "Withdraw all 3 runs of its file" in get(ada, route)
    assert "3 submissions" in ada.post(f"{route}withdraw/", {"whole_file": "1"}, follow=True).text
    moderation.reinstate(own := Submission.objects.get(pk=wrong[0]))
    moderation.withdraw(own, account_named("admin"))
    assert ada.post(f"/api/v1{route}reinstate/?whole_file=1").json()["changed_ids"] == wrong[1:]


def test_a_file_is_stored_once_under_all_the_names_of_its_kernel(client_of):
    ada = client_of("ada")
    ids = [each["id"] for each in import_table(ada, "ms")]
    ownership.rename(Kernel.objects.lock("saxpy"), "axpy")
    for name in ("axpy", "saxpy"):
        assert [each["id"] for each in import_table(ada, "ms", name)] == ids


def test_a_repeated_upload_is_warned_of_what_is_true_now(post):
    post(**run("first", a=1))
    wider = run("wider", a=1, b=1)
    assert "waiting until" in post(**wider)["warnings"][0]
    assert "waiting until" in post(**wider)["warnings"][0]
    moderation.promote(Kernel.objects.get())
    assert post(**wider)["warnings"] == []
