"""A database and an archive that release 34a2e3e wrote open whole, and give its answers."""

import gzip
import json
from pathlib import Path

import pytest

from tests.leaderboard.management.test_archive import assert_holds_all_of
from tests.release_34a2e3e.write import run
from tests.servers import installation

RELEASE = Path(__file__).parent.parent / "release_34a2e3e"
WRITTEN = json.loads((RELEASE / "answers.json").read_text())


def in_the_shape_of(old, new):
    """The new answer without the fields that were added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: in_the_shape_of(old[key], new[key]) for key in old}
    if isinstance(old, list) and len(old) == len(new):
        return list(map(in_the_shape_of, old, new))
    return new


@pytest.fixture(params=["database", "archive"])
def zoo(request, tmp_path):
    is_database = request.param == "database"
    with installation(tmp_path, sqlite=is_database, ZOO_PUBLIC_URL="http://zoo.example.com") as zoo:
        if is_database:
            (tmp_path / "data").mkdir()
            content = gzip.decompress((RELEASE / "zoo.sqlite3.gz").read_bytes())
            (tmp_path / "data/zoo.sqlite3").write_bytes(content)
        else:
            zoo.manage("restore_data", RELEASE / "archive.jsonl.gz")
        yield zoo


def test_it_opens_whole_answers_as_before_and_takes_new_runs(zoo, tmp_path):
    zoo.manage("export_data", tmp_path / "now.gz")
    assert_holds_all_of(RELEASE / "archive.jsonl.gz", tmp_path / "now.gz")
    zoo.start()
    for route, old in WRITTEN["answers"].items():
        # A next page's address holds the port.
        old = {key: value for key, value in old.items() if key != "next"}
        assert in_the_shape_of(old, zoo.request(f"/api/v1/{route}")[1]) == old, route

    scores = zoo.request("/leaderboard/?kernel=saxpy&case=x&table=scores&export=json")[1]["rows"]
    of_tiled = [row["time_s"] for row in scores if row["implementation"] == "tiled"]
    assert of_tiled == pytest.approx([1.1e-3, 1.2e-3, 1e-3])

    def tiled(hour, time_s):
        document = run("tiled", hour, "t", time_s, environment={"cupy": "14.0"})
        return zoo.upload(document, WRITTEN["token"])[0]

    assert (tiled(0, 1e-3), tiled(3, 9e-3), tiled(4, 9e-3)) == (200, 201, 201)
    # The median of the three stored runs and the two new ones.
    leader = zoo.get("leaderboard", kernel="saxpy", case="x")["entries"][0]
    assert (leader["implementation"], leader["score"]) == ("tiled", pytest.approx(1.2e-3))
