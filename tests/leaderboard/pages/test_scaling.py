import pytest

from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.models import Kernel
from leaderboard.pages.common.shapes import Shape, load_shapes
from leaderboard.pages.scaling import find_sweeps
from tests.leaderboard.pages.reading import answer, chart, entry, get, rows


def sweeps_of(*cases):
    shapes = {pk: Shape(name, label, {}, axes) for pk, (name, label, axes) in enumerate(cases)}
    return [(sweep.dimension, dict(sweep.sizes)) for sweep in find_sweeps(shapes)]


def test_a_sweep_varies_one_axis_and_holds_the_others():
    axes = [{"n": 8, "t": "a"}, {"n": "2", "t": "a"}, {"n": 4, "t": "b"}]
    assert sweeps_of(*(("c", "", each) for each in axes)) == [("n", {1: 2, 0: 8})]


def test_axes_that_always_agree_are_one_dimension():
    assert sweeps_of(*(("c", "", {"M": n, "N": n}) for n in (1, 2))) == [("M = N", {0: 1, 1: 2})]


def test_benchmarks_that_share_axes_are_kept_apart():
    cases = [("c", f"{name} n={n}", {"n": n}) for name in ("copy", "scan") for n in (1, 2)]
    assert sweeps_of(*cases) == [("n", {0: 1, 1: 2}), ("n", {2: 1, 3: 2})]


def test_sizes_are_read_from_names_where_there_are_no_axes():
    names = ("n16_f32", "n64_f32", "n16_f16")
    assert sweeps_of(*((name, "", {}) for name in names)) == [("n", {0: 16, 1: 64})]


@pytest.mark.parametrize("kernel", ["softmax", "matmul", "prefix_sum"])
def test_a_catalogues_sweep_is_found_from_its_shapes(db, kernel):
    sync_catalogue()
    shapes = load_shapes(Kernel.objects.get(name=kernel))
    found = {shapes[pk].name for pk in find_sweeps(shapes)[0].sizes}
    assert found >= {shape.name for shape in shapes.values() if shape.name.startswith("sweep-")}


def test_the_page_plots_entries_by_size_and_one_across_devices(client, upload):
    upload(**entry("light", {"n10": 1.0, "n1000": 50.0}))
    upload(**entry("heavy", {"n10": 5.0, "n1000": 20.0}))
    upload(**entry("heavy", {"n10": 3.0, "n1000": 4.0}, "newer"))
    query = {"kernel": "saxpy", "implementation": "heavy"}
    page = get(client, "/scaling/", **query)
    assert answer(page) == "light is the fastest at n = 10, and heavy at 1,000."
    throughput = chart(page, "size-size_per_s")["series"][0]
    assert [(point["x"], point["y"]) for point in throughput["points"]] == [(10, 10), (1000, 20)]
    assert [line["name"] for line in chart(page, "devices-time_s")["series"]] == ["gpu", "newer"]
    assert rows(client, "/scaling/", "devices", **query)[1] == {
        "case": "n1000",
        "size": 1000,
        "gpu": 20,
        "newer": 4,
    }


def test_with_no_sweep_the_page_says_so(client, upload):
    upload(**entry("a", {"left": 1.0, "right": 2.0}))
    assert "no curve to draw" in answer(get(client, "/scaling/", kernel="saxpy"))


def test_a_crowded_board_shows_some_entries_and_exports_all(client, upload):
    for n in range(70):
        # The last is the slowest overall, but the best on the smallest case.
        upload(**entry(f"e{n}", {"n1": 0.5 if n == 69 else 1.0 + n, "n2": 10.0**n}))
    drawn = [
        line["name"]
        for line in chart(get(client, "/scaling/", kernel="saxpy"), "size-time_s")["series"]
    ]
    assert drawn == [*(f"e{n}" for n in range(11)), "e69"]
    assert "The first 60 of 70 entries" in get(client, "/leaderboard/", kernel="saxpy")
    assert len(chart(get(client, "/case/", kernel="saxpy", case="n1"), "history")["series"]) == 60
    for path, table in (("/scaling/", "time_s"), ("/leaderboard/", "gaps")):
        assert {f"e{n}" for n in range(70)} < rows(client, path, table, kernel="saxpy")[0].keys()
