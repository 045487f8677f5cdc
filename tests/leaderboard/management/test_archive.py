import gzip
import json

import pytest
from django.apps import apps

from leaderboard.archive.restore import restore_archive
from tests.leaderboard.boards import run
from tests.payloads import payload
from tests.servers import installation
from zoo.errors import InputError


def content(archive):
    return gzip.decompress(archive.read_bytes()).decode().splitlines()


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

    with installation(tmp_path / "new") as new:
        cut.write_bytes(first.read_bytes()[:-200])
        assert "nothing was restored" in new.manage("restore_data", cut, check=False).stderr
        new.manage("restore_data", first)
        new.manage("export_data", second)
        assert content(second) == content(first)
        new.start()
        assert new.get("leaderboard", kernel="saxpy")["entries"] == entries
        status, answer = new.upload(payload(), old.token)
        assert (status, answer["id"]) == (201, 4)
