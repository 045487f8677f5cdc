"""The databases and archives that earlier releases wrote open whole, and give their answers."""

import gzip
import json
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.leaderboard.management.test_archive import assert_holds_all_of
from tests.release_34a2e3e.write import run
from tests.servers import installation

RELEASES = {name: Path(__file__).parents[2] / f"release_{name}" for name in ("34a2e3e", "0bcd2db")}


@contextmanager
def installation_of(release, folder, form="database"):
    env = {"ZOO_PUBLIC_URL": "http://zoo.example.com", "ZOO_KERNEL_PATH": str(release / "kernels")}
    with installation(folder, sqlite=form == "database", empty=True, **env) as zoo:
        if form == "database":
            (folder / "data").mkdir()
            content = gzip.decompress((release / "zoo.sqlite3.gz").read_bytes())
            (folder / "data/zoo.sqlite3").write_bytes(content)
        else:
            zoo.manage("restore_data", release / "archive.jsonl.gz")
        yield zoo


def in_the_shape_of(old, new):
    """The new answer without the fields that were added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: in_the_shape_of(old[key], new[key]) for key in old}
    if isinstance(old, list) and len(old) == len(new):
        return list(map(in_the_shape_of, old, new))
    return new


def as_the_changelog_says(old):
    """Submitted code that an earlier release verified is self-reported. Reasons give labels."""
    for each in old.get("entries", old.get("results", [])):
        if each.get("implementation") == "my":
            each |= {"trust": "self-reported"} if "trust" in each else {"verified": False}
        if each.get("reason"):
            each["reason"] = each["reason"].replace("Failed x:", "Failed x µ:")
    # A next page's address holds the port.
    return {key: value for key, value in old.items() if key != "next"}


def ranks_in(board):
    ranks = [(e["implementation"], e["account"], e["rank"], e["score"]) for e in board["entries"]]
    return board["device"], board["timing"], board["cases"], ranks


@pytest.mark.parametrize("form", [pytest.param("database", marks=pytest.mark.sqlite), "archive"])
@pytest.mark.parametrize("name", RELEASES)
def test_it_opens_whole_and_answers_as_before_and_a_rebuild_moves_no_rank(name, form, tmp_path):
    release = RELEASES[name]
    written = json.loads((release / "answers.json").read_text())
    with installation_of(release, tmp_path, form) as zoo:

        def answer(route):
            headers = {"Authorization": f"Bearer {written['token']}"}
            return zoo.request(f"/api/v1/{route}", headers=headers)[1]

        zoo.manage("export_data", tmp_path / "now.gz")
        assert_holds_all_of(release / "archive.jsonl.gz", tmp_path / "now.gz")
        zoo.start()
        answers = {route: as_the_changelog_says(old) for route, old in written["answers"].items()}
        for route, old in answers.items():
            assert in_the_shape_of(old, answer(route)) == old, route
            if route.endswith("/document/"):
                assert zoo.upload(old, written["token"])[0] == 200

        zoo.manage("rebuild")
        for route, old in answers.items():
            if route.startswith("leaderboard/"):
                assert ranks_in(answer(route)) == ranks_in(old), route
            elif route.startswith("kernels/"):
                assert in_the_shape_of(old, answer(route)) == old, route


@pytest.mark.sqlite
def test_new_runs_are_pooled_with_those_of_the_first_release(tmp_path):
    token = json.loads((RELEASES["34a2e3e"] / "answers.json").read_text())["token"]
    with installation_of(RELEASES["34a2e3e"], tmp_path) as zoo:
        zoo.start()
        page = "/leaderboard/?kernel=saxpy&case=x&table=scores&export=json"
        scores = zoo.request(page)[1]["rows"]
        of_tiled = [row["time_s"] for row in scores if row["implementation"] == "tiled"]
        assert of_tiled == pytest.approx([1.1e-3, 1.2e-3, 1e-3])

        def tiled(hour, time_s):
            document = run("tiled", hour, "t", time_s, environment={"cupy": "14.0"})
            return zoo.upload(document, token)[0]

        assert (tiled(0, 1e-3), tiled(3, 9e-3), tiled(4, 9e-3)) == (200, 201, 201)
        # The median of the three stored runs and the two new ones.
        leader = zoo.get("leaderboard", kernel="saxpy", case="x")["entries"][0]
        assert (leader["implementation"], leader["score"]) == ("tiled", pytest.approx(1.2e-3))
