import random

import pytest
from django.contrib.auth.models import AnonymousUser
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from leaderboard import moderation
from leaderboard.ingest import versions
from leaderboard.ingest.rebuild import rebuild_entries, settle_kernel
from leaderboard.models import Case, CaseState, Device, Entry, Kernel, Submission, Token, Version
from leaderboard.models.tokens import account_named
from tests.leaderboard.boards import FAILED, SKIPPED, entry, ranking, ranks, run
from zoo.errors import InputError


def act(admin_client, model, action, rows):
    form = {"action": action, "_selected_action": [row.pk for row in rows]}
    assert admin_client.post(f"/admin/leaderboard/{model}/", form).status_code == 302


def test_withdrawing_brings_back_the_version_before(upload, account):
    upload(**run("k", 1, "v1", x=1))
    newest = upload(**run("k", 2, "v2", x=5))
    moderation.withdraw(newest, account, "a busy GPU")
    assert entry("k").score == 1
    assert Submission.objects.get(pk=newest.pk).withdrawn_reason == "a busy GPU"
    moderation.reinstate(newest)
    assert entry("k").score == 5


@pytest.mark.parametrize("seed", range(3))
def test_withdrawing_and_reinstating_leave_what_a_rebuild_gives(upload, account, monkeypatch, seed):
    monkeypatch.setattr(versions, "_BATCH", 2)
    rng = random.Random(seed)

    def stored():
        rows = Version.objects.values_list("key", "live", "submission", "cells")
        cases = Case.objects.order_by("pk").values_list("state", "label")
        own = sorted((*row, sorted(cells, key=str)) for *row, cells in rows)
        return own, list(cases), Entry.objects.values_list("listed", "last_run_at").get()

    runs = []
    for day in rng.sample(range(1, 29), 24):
        outcomes = [day] * 5 + [FAILED, SKIPPED]
        cases = {name: rng.choice(outcomes) for name in rng.sample("abc", rng.choice([1, 3, 3]))}
        runs.append(upload(**run("k", day, rng.choice(["v1", "v1", "v1", "v2", None]), **cases)))
    for _ in range(20):
        if (chosen := rng.choice(runs)).withdrawn_at:
            moderation.reinstate(chosen)
        else:
            moderation.withdraw(chosen, account)
        before = stored()
        with transaction.atomic():
            rebuild_entries([chosen.entry_id])
            settle_kernel(Kernel.objects.get())
            assert stored() == before
            transaction.set_rollback(True)


def test_only_owners_and_admins_withdraw_or_promote(upload, account, admin_user):
    stored = upload()
    people = [account, admin_user, account_named("bob"), AnonymousUser()]
    allowed = [True, True, False, False]
    assert [moderation.may_withdraw(user, stored) for user in people] == allowed
    assert [moderation.may_promote(user, stored.kernel) for user in people] == allowed


def test_an_alias_merges_old_and_new_results_and_can_be_undone(upload, admin_client):
    upload(**run("k", 1, "v1", x=1), device={"name": "NVIDIA H100"})
    upload(**run("k", 2, "v1", x=3), device={"name": "H100"})
    full, short = Device.objects.order_by("pk")
    admin_client.post(f"/admin/leaderboard/device/{short.pk}/change/", {"alias_of": full.pk})
    upload(**run("k", 3, "v1", x=9), device={"name": "H100"})
    assert ranking(device="H100").board.device == full
    assert entry("k", device="H100").score == 3
    with pytest.raises(InputError):
        moderation.set_alias(full, Device.objects.get(pk=short.pk))
    moderation.set_alias(short, None)
    assert (entry("k", device="NVIDIA H100").score, entry("k", device="H100").score) == (1, 6)


def test_the_admin_names_a_kernels_default_branch_and_baseline(upload, admin_client):
    kernel = upload(**run("k", x=1), commit={"branch": "develop"}).kernel
    assert ranks() == {}
    form = {"default_branch": "develop", "baselines": '{"cuda": "k"}'}
    for page in ("", f"{kernel.pk}/change/"):
        listed = admin_client.get(f"/admin/leaderboard/kernel/{page}").text
        assert 'href="/kernel-settings/?kernel=saxpy"' in listed
    admin_client.post(f"/admin/leaderboard/kernel/{kernel.pk}/change/", form)
    assert entry("k").speedup == 1


def test_the_admin_promotes_retires_and_withdraws(upload, admin_client):
    upload(**run("first", a=1))
    second = upload(**run("second", a=2, b=2))
    act(admin_client, "kernel", "promote", Kernel.objects.all())
    assert ranks() == {"second": 1, "first": None}
    act(admin_client, "case", "retire", Case.objects.filter(name="b"))
    assert ranks() == {"first": 1, "second": 2}
    act(admin_client, "case", "promote", Case.objects.filter(name="b"))
    assert ranks() == {"second": 1, "first": None}
    act(admin_client, "submission", "withdraw", [second])
    assert ranks() == {"first": 1}


def test_every_change_locks_the_kernel_before_it_writes(upload, account):
    """As an upload does. In the other order, two of them can deadlock on PostgreSQL."""
    stored, other = upload(), upload(arch="other").device
    kernel, ids = stored.kernel, [Case.objects.get().pk]
    for change in (
        lambda: moderation.set_aside(kernel, ids, CaseState.RETIRED),
        lambda: moderation.promote_chosen(kernel, ids),
        lambda: moderation.set_default_branch(kernel, "develop"),
        lambda: moderation.set_alias(other, stored.device),
        lambda: moderation.withdraw(stored, account),
    ):
        with CaptureQueriesContext(connection) as queries:
            change()
        statements = [query["sql"] for query in queries]
        first_write = next(n for n, sql in enumerate(statements) if sql.startswith("UPDATE"))
        locks = [sql for sql in statements[:first_write] if 'FROM "leaderboard_kernel"' in sql]
        assert locks
        assert connection.vendor == "sqlite" or "FOR NO KEY UPDATE" in locks[0]


def test_the_admin_revokes_a_token(api, admin_client):
    act(admin_client, "token", "revoke", Token.objects.all())
    assert api.post("/api/v1/submissions/").status_code == 401


@pytest.mark.parametrize("model", [Token, Kernel, Case, Device, Submission])
def test_the_admin_shows_rows_but_adds_none(upload, token, admin_client, model):
    upload()
    base = f"/admin/leaderboard/{model._meta.model_name}/"
    paths = ("?q=s", f"{model.objects.first().pk}/change/", "add/")
    assert [admin_client.get(base + path).status_code for path in paths] == [200, 200, 403]


def test_the_admin_neither_edits_nor_deletes_a_submission(upload, admin_client):
    stored = upload()
    base = f"/admin/leaderboard/submission/{stored.pk}/"
    admin_client.post(f"{base}change/", {"commit_id": "forged"})
    assert admin_client.post(f"{base}delete/", {"post": "yes"}).status_code == 403
    assert Submission.objects.get().commit_id == ""


def test_undoing_an_alias_brings_its_own_aliases_back_with_it(upload):
    for name in ("H100", "NVIDIA H100", "H200"):
        upload(**run(name, x=1), device={"name": name})
    short, full, other = Device.objects.order_by("pk")
    moderation.set_alias(short, full)
    moderation.set_alias(full, other)
    assert len(ranks(device="H200")) == 3
    with pytest.raises(InputError, match="own aliases"):
        moderation.set_alias(full, short)
    moderation.set_alias(full, None)
    assert (set(ranks(device="H100")), set(ranks(device="H200"))) == (
        {"H100", "NVIDIA H100"},
        {"H200"},
    )


@pytest.mark.parametrize("peak", ["peak_bytes_per_s", "peak_flops_per_s"])
def test_the_admin_takes_no_peak_below_zero(upload, admin_client, peak):
    address = f"/admin/leaderboard/device/{upload().device_id}/change/"
    assert "A peak is above zero" in admin_client.post(address, {peak: -1}).content.decode()
