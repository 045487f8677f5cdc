"""A database of format version 1 opens with all that it held."""

import pytest
from django.core.management import call_command

from leaderboard.ingest import upload as uploading
from tests.leaderboard.boards import entry, run

pytestmark = pytest.mark.django_db(transaction=True)


def test_stored_versions_keep_their_runs_and_take_new_ones(upload, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(uploading, "software_key", lambda environment: "")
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
