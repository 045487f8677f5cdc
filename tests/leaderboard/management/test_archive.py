import gzip
import json
from pathlib import Path

import pytest
from django.apps import apps

from leaderboard.archive import restore_archive
from tests.leaderboard.boards import run
from tests.payloads import payload
from tests.servers import installation
from zoo.errors import InputError

# The columns that migrations write anew or drop. The boards show whether their meaning survived.
REWRITTEN = {
    "history.progress": {"digest"},
    "jobs.job": {"verified", "standing", "summary"},
    "leaderboard.board": {"revision", "packed_to", "packed_revision", "rewrites"},
    "leaderboard.entry": {"revision"},
    "leaderboard.kernel": {"owner_is_chosen"},
    "leaderboard.submission": {"verified"},
    "leaderboard.token": {"minute_started_at", "uploads_in_minute"},
    "leaderboard.version": {"verified", "recent", "stamp"},
}
# Copies of the results, which are no longer kept.
DROPPED = {"leaderboard.stretch", "leaderboard.stretchcase"}
# The open windows of the rate limits, which an upgrade ends.
DROPPED |= {"accounts.browseruploads", "accounts.logincount"}


def content(archive):
    return gzip.decompress(archive.read_bytes()).decode().splitlines()


def tables_in(archive):
    tables = {}
    for item in map(json.loads, content(archive)[1:]):
        if isinstance(item, dict):
            columns, rows = item["columns"], tables.setdefault(item["table"], [])
        else:
            rows.append(dict(zip(columns, item, strict=True)))
    return tables


def assert_holds_all_of(old_archive, new_archive):
    """Every value is as it was, but for those that REWRITTEN names."""
    old, restored = tables_in(old_archive), tables_in(new_archive)
    for table in old.keys() - DROPPED:
        rows = old[table]
        assert len(restored[table]) >= len(rows), table
        for row, now in zip(rows, restored[table], strict=False):
            kept = row.keys() - REWRITTEN.get(table, set())
            assert {name: now[name] for name in kept} == {name: row[name] for name in kept}, table
            if table == "leaderboard.version":
                assert {cell[0] for cell in now["cells"]} <= set(now["run_ids"])


def test_a_database_in_use_is_not_overwritten(account, tmp_path):
    with pytest.raises(InputError, match="in use"):
        restore_archive(tmp_path / "any.gz")


def test_everything_moves_from_sqlite_to_the_suites_database(tmp_path):
    first, second, cut = (tmp_path / name for name in ("first.gz", "second.gz", "cut.gz"))
    with installation(tmp_path / "old", sqlite=True) as old:
        old.start()
        for day in range(1, 4):
            case = {"time_s": day / 3, "samples": [1e-3, 2e-3], "label": "tab\t\\N µ"}
            old.upload(payload(**run("k", day, "v1", x=case)))
        entries = old.get("leaderboard", kernel="saxpy")["entries"]
        old.manage("export_data", first)
    tables = {json.loads(line).get("table") for line in content(first) if line.startswith("{")}
    assert {model._meta.label_lower for model in apps.get_models()} - tables == {"sessions.session"}

    with installation(tmp_path / "new", empty=True) as new:
        cut.write_bytes(first.read_bytes()[:-200])
        assert "nothing was restored" in new.manage("restore_data", cut, check=False).stderr
        new.manage("restore_data", first)
        new.manage("export_data", second)
        assert content(second) == content(first)
        new.start()
        assert new.get("leaderboard", kernel="saxpy")["entries"] == entries
        status, answer = new.upload(payload(), old.token)
        assert (status, answer["id"]) == (201, 4)


def test_an_archive_of_the_first_schema_is_restored_whole_and_migrated(tmp_path):
    written = (Path(__file__).parent / "archive_0001.jsonl").read_bytes()
    archive, again = tmp_path / "old.gz", tmp_path / "again.gz"
    archive.write_bytes(gzip.compress(written))
    with installation(tmp_path / "new", empty=True) as new:
        new.manage("restore_data", archive)
        new.manage("export_data", again)
        assert_holds_all_of(archive, again)
        new.start()
        entries = new.get("leaderboard", kernel="saxpy")["entries"]
        ranks = {entry["implementation"]: entry["rank"] for entry in entries}
        assert ranks == {"tiled": 1, "plain": 2, "broken": None}
        series = new.get("history", kernel="saxpy", case="x")["series"]
        assert [len(each["points"]) for each in series] == [2, 1, 1]
        assert new.get("submissions/2/document")["cases"][0]["label"] == "x µ"
        status, answer = new.upload(payload(**run("plain", 1, "v1", x=4e-3, y=9e-3)))
        assert (status, answer["id"]) == (200, 1)
