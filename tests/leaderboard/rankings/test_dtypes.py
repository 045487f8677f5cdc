"""Each dtype has a ranking, and a case with `ranked: false` counts only where it is chosen."""

import json

import numpy as np
import pytest

from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.models import Case
from tests.leaderboard.boards import FAILED, SKIPPED, entry, ranking, ranks, run, write_kernel
from tests.leaderboard.pages.reading import answer, get, link, plain

pytestmark = pytest.mark.django_db


def edit(folder, name, dtype=None, data=None, **fields):
    content = json.loads((folder / "cases.json").read_text())
    [case] = [each for each in content["cases"] if each["name"] == name]
    case |= fields
    case["inputs"]["x"] |= {
        key: value for key, value in (("dtype", dtype), ("data", data)) if value
    }
    (folder / "cases.json").write_text(json.dumps(content))
    sync_catalogue()


@pytest.fixture
def folder(kernel_root, upload):
    """A kernel with results, which then gets a bfloat16 case."""
    made = write_kernel(kernel_root, single=1000, half=2000)
    edit(made, "half", "float16")
    upload(**run("old", 1, "v1", single=4, half=1))
    write_kernel(kernel_root, single=1000, half=2000, brain=3000)
    content = json.loads((made / "cases.json").read_text())
    for case, dtype in zip(content["cases"], ("float32", "float16", "bfloat16"), strict=True):
        case["inputs"]["x"]["dtype"] = dtype
    content["cases"][2] |= {"ranked": False, "preset": "bf16"}
    (made / "cases.json").write_text(json.dumps(content))
    sync_catalogue()
    return made


def test_a_new_unranked_case_neither_waits_nor_costs_a_rank(folder, post):
    assert post(**run("old", 2, "v1", brain=FAILED))["warnings"] == []
    assert (entry("old").rank, entry("old").score, ranking().waiting) == (1, pytest.approx(2), ())


@pytest.mark.parametrize("choice", [{"preset": "bf16"}, {"dtype": "bfloat16"}, {"case": "br*"}])
def test_it_ranks_where_a_filter_chooses_it(folder, client, upload, choice):
    upload(**run("new", 2, "v2", brain=3))
    board = json.loads(get(client, "/api/v1/leaderboard/", kernel="saxpy", **choice))
    leader = board["entries"][0]
    assert (board["cases"], leader["score"], leader["optional_cases"]) == (["brain"], 3, ["brain"])
    assert answer(get(client, board["url"])).startswith("new is the only ranked entry")


def test_code_for_one_dtype_ranks_under_that_switch(folder, client, upload):
    upload(**run("float only", 2, single=1, half=SKIPPED))
    assert ranks() == {"old": 1, "float only": None}
    page = get(client, "/leaderboard/", kernel="saxpy")
    assert answer(get(client, "/leaderboard/" + link(page, "float32"))).startswith(
        "float only leads"
    )
    empty = plain(get(client, "/leaderboard/" + link(page, "bfloat16")))
    assert "run_benchmarks --kernel saxpy --preset bf16" in empty
    assert "dtypes: bfloat16, float16, float32" in get(
        client, "/leaderboard/", 400, kernel="saxpy", dtype="bf16"
    )


def test_a_shape_alone_does_not_bring_it_in(folder, client):
    page = get(client, "/leaderboard/", kernel="saxpy", shape="x[0]>=2000")
    assert answer(page) == "old is the only ranked entry, at 1.00 s over 1 case."


def test_a_case_that_becomes_ranked_waits_and_one_that_stops_leaves_at_once(folder):
    edit(folder, "brain", ranked=True)
    edit(folder, "half", ranked=False)
    assert ([case.name for case in ranking().waiting], entry("old").score) == (["brain"], 4)


def test_an_uploaded_axis_named_dtype_gives_the_switch_too(client, upload):
    upload(
        **run(
            "k",
            **{
                name: {"time_s": 2**n, "axes": {"dtype": name}}
                for n, name in enumerate(["f16", "f32"])
            },
        )
    )
    assert entry("k", dtype="f32").score == 2
    assert link(get(client, "/leaderboard/", kernel="saxpy"), "f16")


def test_the_server_notices_a_tensor_file_that_arrives_or_changes(folder):
    def fingerprint():
        sync_catalogue()
        return Case.objects.get(kernel__name="saxpy", name="single", in_catalogue=True).fingerprint

    edit(folder, "single", data={"kind": "file", "path": "x.npy"})
    seen = {fingerprint()}
    for values in (np.ones, np.zeros):
        np.save(folder / "x.npy", values(1000, np.float32))
        seen.add(fingerprint())
    assert len(seen) == 3
