import re

import pytest

from leaderboard import moderation
from leaderboard.models import Kernel, Submission
from tests.leaderboard.boards import entry, metrics, ranking, ranks, run, write_kernel
from tests.leaderboard.pages.reading import HOSTILE, answer, get, plain

pytestmark = pytest.mark.django_db
PAGE = "/kernel-settings/?kernel=saxpy"


def confirmation(preview):
    return {"confirm": re.search(r'name="confirm" value="(\w+)"', preview.text)[1]}


@pytest.fixture
def change(client_of):
    """Previews a change, checks that this changed nothing, and confirms it."""

    def act(action, by="local", **fields):
        client, before = client_of(by), (list(Kernel.objects.values()), ranks())
        preview = client.post(PAGE, {"action": action, **fields})
        assert (list(Kernel.objects.values()), ranks()) == before
        if preview.status_code == 200:
            done = client.post(
                PAGE, {"action": action, **confirmation(preview), **fields}, follow=True
            )
            assert "Done: " in done.content.decode()
            return answer(preview.content.decode())
        return f"{preview.status_code} {plain(preview.content.decode())}"

    return act


def test_it_is_for_the_owner_and_the_admins(client, client_of, admin_client, upload, change):
    upload()
    viewers = (client_of("local"), admin_client, client_of("bob"), client)
    assert [viewer.get(PAGE).status_code for viewer in viewers] == [200, 200, 403, 302]
    tabs = [">Settings<" in get(viewer, "/leaderboard/?kernel=saxpy") for viewer in viewers]
    assert tabs == [True, True, False, False]
    assert "Only its owner, local, or an admin" in change("delete", by="bob")
    assert viewers[2].post(PAGE, {"action": "delete", "confirm": "1"}).status_code == 403


def test_adopting_shows_first_who_loses_a_rank(client_of, upload, change):
    upload(by="local", **run("k", 1, a=1, b=1))
    upload(by="bob", **run(HOSTILE, 1, a=2, b=2))
    new = upload(**run("k", 2, a=1, c=1))
    page = client_of("local").post(PAGE, {"action": "adopt", "run": new.pk}).content.decode()
    assert "1 case will no longer count: b" in plain(page)
    assert "Lacks 1 of 2 cases: c" in page
    assert "<img src=x" not in page
    assert change("adopt", run=new.pk).endswith("1 entry loses its rank.")
    assert list(ranks().values()) == [1, None]
    assert "has no submission 99999" in change("adopt", run=99999)


def test_a_preview_that_is_outdated_is_shown_anew_and_not_applied(client_of, upload):
    upload(**run("k", 1, a=1))
    owner, form = client_of("local"), {"action": "adopt", "run": upload(**run("k", 2, b=1)).pk}
    seen = owner.post(PAGE, form)
    upload(by="bob", **run("late", a=2))
    again = owner.post(PAGE, form | confirmation(seen))
    assert "Nothing was changed" in again.text
    assert (answer(again.text).endswith("1 entry loses its rank."), ranks()["late"]) == (True, 2)
    upload(by="bob", **run("late", 2, a=2))
    owner.post(PAGE, form | confirmation(again))
    assert ranks() == {"k": 1, "late": None}


def test_single_cases_are_retired_and_promoted(upload, change):
    upload(**run("k", 1, a1=1, a2=1, b=4))
    assert change("cases", change="retire", cases="a*") == "Retire a*? No entry loses its rank."
    assert entry("k").score == 4
    change("cases", change="promote", cases="a1, b")
    assert entry("k").score == pytest.approx(2)
    assert 'No case matches "z"' in change("cases", change="retire", cases="z")
    assert "No case is waiting" in change("cases", change="promote")


def test_cases_are_named_as_the_pages_name_them(upload, change):
    labels = ["test[8, 16]", "N=256 K=4", "N=512 K=4"]
    upload(**run("k", **{f"id{n}": {"label": label} for n, label in enumerate(labels)}))
    change("cases", change="retire", cases="test[8, 16]\r\n N=256 K=4 ")
    assert [case.name for case in ranking().cases] == ["id2"]
    change("cases", change="promote", cases="N=*")
    assert [case.name for case in ranking().cases] == ["id1", "id2"]


@pytest.mark.parametrize("is_defined", [False, True])
def test_ranking_by_a_rate_and_by_time_again(upload, change, kernel_root, is_defined):
    if is_defined:
        write_kernel(kernel_root, x=1000)
    upload(**run("k", x=metrics(time_s=2, flops_per_s=1000)))
    Kernel.objects.update(owner=Submission.objects.get().account)
    change("ranks-by", chosen_ranks_by="flops")
    assert (ranking().ranks_by, entry("k").score) == ("flops", 1000)
    change("ranks-by", chosen_ranks_by="")
    assert (ranking().ranks_by, entry("k").score) == ("time", 2)


def test_the_branch_timing_baseline_and_title(client, upload, change):
    upload(**run("k", 1, x=1), commit={"branch": "develop"}, timing="cold")
    upload(**run("k", 2, x=1), commit={"branch": "develop"}, timing="warm")
    assert "runs on it so far: 2" in change("branch", default_branch="develop")
    assert (ranks(), ranking().board.timing) == ({"k": 1}, "cold")
    change("timing", default_timing="warm")
    assert "There are: k." in change("baseline", cuda="typo")
    change("baseline", cuda="k")
    assert (ranking().board.timing, entry("k").speedup) == ("warm", 1)
    change("title", title="Scaled sum")
    assert "Scaled sum" in get(client, "/leaderboard/?kernel=saxpy")


def test_a_renamed_kernel_answers_to_its_old_name(client, upload, change):
    first = upload(**run("k", 1, x=1))
    change("rename", name="blas/axpy")
    second = upload(**run("k", 2, x=2))
    third = upload(**run("k", 3, x=3), kernel_id="blas/axpy")
    assert {each.kernel.name for each in (second, third)} == {"blas/axpy"}
    for path in ("/leaderboard/", "/badge.svg", "/submissions/", "/api/v1/submissions/"):
        assert "blas/axpy" in get(client, path, kernel="saxpy"), path
    assert "different kernels" not in get(client, "/compare/", base=first.pk, new=third.pk)
    change("rename", name="saxpy")
    assert Kernel.objects.find("blas/axpy").name == "saxpy"


def test_a_name_is_free_unless_a_folder_or_a_standing_run_has_it(upload, change, account):
    upload()
    other = upload(kernel_id="other")
    for taken in ("other", "nms"):
        assert "Another kernel has the name" in change("rename", name=taken)
    assert "is not a kernel id" in change("rename", name="two words")
    moderation.withdraw(other, account)
    change("rename", name="other")
    assert Kernel.objects.find("other") == Kernel.objects.find("saxpy")


def test_a_folder_takes_its_name_back(upload, change, kernel_root):
    old = upload(**run("k", x=1)).kernel
    change("rename", name="elsewhere")
    write_kernel(kernel_root, a=1000)
    assert upload(**run("k", a=1)).kernel != old
    assert not Kernel.objects.find("elsewhere").defined


def test_a_kernel_that_is_handed_over_stays_with_its_new_owner(upload, change, account):
    first = upload(**run("k", 1, x=1))
    upload(**run("k", 2, x=1))
    upload(by="bob", **run("other", x=1))
    assert 'no active account "nobody"' in change("owner", account="nobody")
    change("owner", account="bob")
    moderation.withdraw(first, account)
    assert Kernel.objects.get().owner.username == "bob"


def test_deleting_frees_the_name_and_loses_no_run(client, client_of, upload, change):
    upload(**run("k", x=1))
    theirs = upload(by="bob", **run("other", y=1))
    change("title", title="Mistake")
    assert "all its runs (2, by bob, local)" in change("delete")
    assert "saxpy" not in get(client, "/") + get(client, "/api/v1/kernels/")
    assert client_of("bob").post(f"/api/v1/submissions/{theirs.pk}/reinstate/").status_code == 200
    kernel = Kernel.objects.find("saxpy")
    assert (ranks(), kernel.owner.username, kernel.title) == ({"other": 1}, "bob", "")


def test_a_folder_decides_its_kernels_name(upload, change, kernel_root, admin_user):
    write_kernel(kernel_root, x=1000)
    upload(**run("k", x=1))
    assert change("delete", by=admin_user.username).startswith("400")
