import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.leaderboard.management.test_archive import assert_holds_all_of, tables_in
from tests.leaderboard.migrations.test_released_data import RELEASES, installation_of

pytestmark = pytest.mark.sqlite

# Each start may record one migration, and is killed just before it records another or, after the
# last, adds the permissions. Starts are forked, to import Django only once.
KILLED_AT_EVERY_MIGRATION = """
import os, signal, django
from django.db.migrations.recorder import MigrationRecorder
from django.db.models.signals import post_migrate

os.environ["DJANGO_SETTINGS_MODULE"] = "leaderboard.site.settings"
post_migrate.connect(die := lambda **_: os.kill(os.getpid(), signal.SIGKILL))
django.setup()
from leaderboard.site.database import prepare_database

record = MigrationRecorder.record_applied

def record_one(*args):
    record(*args)
    MigrationRecorder.record_applied = lambda *_: die()

MigrationRecorder.record_applied = record_one
reached = 0
while True:
    if not os.fork():
        prepare_database()
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGKILL
    before, reached = reached, len(MigrationRecorder(django.db.connection).applied_migrations())
    django.db.connection.close()
    if reached == before:
        break
    print(reached)
"""


def test_an_upgrade_that_is_killed_at_every_migration_finishes_on_the_next_start(tmp_path):
    release = RELEASES["34a2e3e"]
    with installation_of(release, tmp_path) as zoo:
        script = [sys.executable, "-c", KILLED_AT_EVERY_MIGRATION]
        killed = subprocess.run(script, env=zoo.env, capture_output=True, text=True)
        assert (killed.returncode, killed.stderr) == (0, "")
        assert len(killed.stdout.split()) > 15
        zoo.manage("export_data", tmp_path / "now.gz")
    assert_holds_all_of(release / "archive.jsonl.gz", tmp_path / "now.gz")
    permissions = {row["codename"] for row in tables_in(tmp_path / "now.gz")["auth.permission"]}
    assert "change_problemversion" in permissions


def test_a_migration_that_an_earlier_release_left_unrecorded_is_taken_as_done(tmp_path):
    release = RELEASES["0bcd2db"]
    with installation_of(release, tmp_path) as zoo:
        with closing(sqlite3.connect(tmp_path / "data/zoo.sqlite3")) as database, database:
            lost = database.execute("DELETE FROM django_migrations WHERE name LIKE '0003_fixed%'")
            assert lost.rowcount == 1
        zoo.manage("export_data", tmp_path / "now.gz")
    assert_holds_all_of(release / "archive.jsonl.gz", tmp_path / "now.gz")
