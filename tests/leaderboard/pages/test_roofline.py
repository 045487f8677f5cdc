import json

import pytest

from leaderboard.rankings.bounds import Bound, bound_of
from tests.leaderboard.boards import FAILED, run, write_kernel
from tests.leaderboard.pages.reading import answer, chart, get, plain, rows
from zoo.ceilings import Ceilings

PAGE = "/roofline/"


def device(copy=1e9, flops=1e12):
    return {"name": "gpu", "properties": Ceilings(copy, 1e-6, {"float32": flops}).properties()}


@pytest.fixture(autouse=True)
def _saxpy(kernel_root):
    """Eight bytes and two operations for each element."""
    write_kernel(kernel_root, tiny=10, large=1_000_000)


def test_each_case_has_its_bound_and_the_best_right_entrys_distance(client, upload):
    upload(**run("a", tiny=3e-6, large=32e-3), device=device())
    upload(**run("b", tiny=9e-6, large=16e-3), device=device())
    upload(**run("wrong", tiny=FAILED, large=8e-3), device=device())
    found = rows(client, PAGE, "bounds", kernel="saxpy")
    assert [(r["case"], r["bound"], r["distance"], r["implementation"]) for r in found] == [
        ("tiny", "launch", pytest.approx(3), "a"),
        ("large", "memory", pytest.approx(2), "b"),
    ]
    page = get(client, PAGE, kernel="saxpy")
    assert "Copy, measured1.00 GB/s" in plain(page)
    drawn = chart(page, "roofline")
    assert drawn["roofs"][0]["points"][1] == [1000, 1e12]
    assert [(p["x"], p["y"]) for p in drawn["series"][1]["points"]] == [(0.25, 1.25e8)]
    case = plain(get(client, "/case/", kernel="saxpy", case="large"))
    assert "Memory bounds this case" in case
    assert "would take 8.00 ms. The best entry takes 2.00× that." in case


def test_a_missing_formula_is_not_zero(client, upload, kernel_root):
    path = write_kernel(kernel_root, pairs=8000, sums=8001, copy=8002, unrun=8003) / "cases.json"
    pairs, sums, copy, _ = cases = json.loads(path.read_text())["cases"]
    del pairs["bench"]["metrics"][1], sums["bench"]["metrics"][0]
    copy["bench"]["metrics"][1]["value"] = "0"
    path.write_text(json.dumps({"cases": cases}))
    upload(**run("a", pairs=1.0, sums=1.0, copy=1.0), device=device())
    assert [
        (r["case"], r["bound"], r["lacks"]) for r in rows(client, PAGE, "bounds", kernel="saxpy")
    ] == [
        ("copy", "memory", None),
        ("pairs", None, "a formula for its operations"),
        ("sums", None, "a formula for its traffic"),
    ]
    page = plain(get(client, PAGE, kernel="saxpy"))
    assert "The bound of 2 other cases is not known." in page
    assert "Left out, with no known traffic: sums." in page
    assert "no right entry has a time on them: unrun." in page
    assert "bounds this case" not in get(client, "/case/", kernel="saxpy", case="pairs")


def test_one_odd_measurement_moves_no_ceiling(client, upload):
    for day, copy in enumerate((1e9, 1.1e9, 1e3), start=1):
        upload(**run("a", day, tiny=1.0, large=1.0), device=device(copy))
    assert "Copy, measured1.00 GB/s" in plain(get(client, PAGE, kernel="saxpy"))


def test_without_ceilings_or_formulas_the_page_says_what_to_do(client, upload):
    upload(**run("a", tiny=1.0, large=1.0), device={"name": "gpu", "peak_bytes_per_s": 1e12})
    page = get(client, PAGE, kernel="saxpy")
    assert "No recent run on this board has measured" in answer(page)
    assert "run_benchmarks --kernel saxpy" in page
    upload(**run("a", x=1.0), kernel_id="imported")
    assert "bench.metrics" in answer(get(client, PAGE, kernel="imported"))


@pytest.mark.parametrize(
    ("dtype", "products", "bound"),
    [
        ("float16", {"float16": 8.0, "float32": 2.0}, Bound("arithmetic", 10, "float16")),
        ("float8_e5m2", {"float16": 8.0, "float32": 2.0}, Bound("arithmetic", 10, "float16")),
        ("bfloat16", {"float32": 2.0}, Bound("arithmetic", 40, "float32")),
        ("float32", {"float16": 8.0}, None),
    ],
)
def test_operations_are_held_against_their_dtype_or_the_next_wider(dtype, products, bound):
    assert bound_of(Ceilings(1.0, 1.0, products), dtype, 4, 80) == bound
