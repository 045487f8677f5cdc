"""A database of format version 1 opens with all that it held."""

import pytest
from django.core.management import call_command

from leaderboard import moderation
from leaderboard.ingest import upload as uploading
from leaderboard.models import Case, Device, Kernel
from leaderboard.models.tokens import account_named
from tests.leaderboard.boards import entry, run

pytestmark = pytest.mark.django_db(transaction=True)


def test_stored_versions_keep_their_runs_and_take_new_ones(upload, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(uploading, "software_key", lambda *_: "")
        for day in (1, 2):
            upload(**run("steady", day, "v1", x=day), environment={"cupy": "14", "host": str(day)})
            upload(**run("mixed", day, "v1", x=day), environment={"cupy": str(day)})
    call_command("migrate", "leaderboard", "0003", verbosity=0)
    call_command("migrate", verbosity=0)
    assert (entry("steady").score, entry("mixed").score) == (1.5, 1.5)

    upload(**run("steady", 3, "v1", x=9), environment={"cupy": "14"})
    assert entry("steady").score == 2
    call_command("rebuild")
    assert (entry("steady").score, entry("mixed").score) == (2, 2)


def test_what_admins_and_owners_set_is_told_from_what_uploads_settled(upload):
    first = upload(**run("k", 1, a=1, b=1), device={"name": "told", "peak_bytes_per_s": 5})
    upload(by="bob", **run("k", 2, a=1, c=1), device={"name": "set", "peak_bytes_per_s": 5})
    # As the release's admin and Promote button wrote them.
    Device.objects.filter(name="set").update(peak_bytes_per_s=7)
    Case.objects.filter(name="c").update(state="ranked")
    Kernel.objects.update(owner=account_named("carol"))
    call_command("migrate", "leaderboard", "0003", verbosity=0)
    call_command("migrate", verbosity=0)
    assert {d.name: d.admins_peak_bytes_per_s for d in Device.objects.all()} == {
        "told": None,
        "set": 7,
    }
    chosen = dict(Case.objects.values_list("name", "chosen_state"))
    assert chosen == {"a": "", "b": "", "c": "ranked"}
    moderation.withdraw(first, first.account)
    assert (Kernel.objects.get().owner.username, entry("k").rank) == ("carol", 1)
