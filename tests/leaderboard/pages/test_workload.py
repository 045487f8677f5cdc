import html
import re

import pytest

from tests.leaderboard.pages.reading import answer, column, entry, failure, get, link, plain, rows
from tests.payloads import case_payload
from zoo.catalog import find_kernel

WORKLOAD = "/workload/"


@pytest.fixture
def rivals(upload):
    for name, small_s, large_s in (("light", 1.0, 16.0), ("heavy", 4.0, 9.0)):
        small = case_payload("small", small_s, axes={"n": 8, "type": "f16"})
        large = case_payload("large", large_s, axes={"n": "4096", "type": "f32"})
        upload(**entry(name, {"small": small, "large": large}))


def test_choosing_by_case_states_its_gain_over_the_best_single(client, rivals):
    assert answer(get(client, WORKLOAD, kernel="saxpy")) == (
        "On 2 cases, the best single implementation is light at 4.00 s. "
        "Choosing among 2 by case gives 3.00 s, 1.33× as fast."
    )
    picks = rows(client, WORKLOAD, "picks", kernel="saxpy")
    assert [(p["case"], p["implementation"], p["gain"], p["weight"]) for p in picks] == [
        ("small", "light", 1, 0.5),
        ("large", "heavy", 16 / 9, 0.5),
    ]


@pytest.mark.parametrize(
    "choice",
    [
        {"case": "la*"},
        {"weight": "large:9"},
        {"weight": "*=1, small=0"},
        {"shape": "n > 100"},
        {"shape": "type=F32, n != 8"},
        {"shape": "4096"},
    ],
)
def test_names_weights_and_shapes_rerank(client, rivals, choice):
    for path in (WORKLOAD, "/leaderboard/"):
        assert rows(client, path, "ranks", kernel="saxpy", **choice)[0]["implementation"] == "heavy"


@pytest.mark.parametrize(
    ("typed", "marked"),
    [("n > 100, type=f32", ["n>100", "f32"]), ("N = 4096 type = f32", ["4096", "f32"])],
)
def test_pick_values_shows_a_typed_filter_and_clears_one_name(client, rivals, typed, marked):
    switches = get(client, WORKLOAD, kernel="saxpy", shape=typed).partition('id="values"')[2]
    options = re.findall(r'<a href="([^"]*)"([^>]*)>(.*?)</a>', switches.partition("</details>")[0])
    assert [html.unescape(text) for _, marks, text in options if "aria-current" in marks] == marked
    assert html.unescape(options[0][0]).endswith("?kernel=saxpy&shape=type%3Df32")


def test_pick_values_can_clear_a_condition_on_the_whole_shape(client, rivals):
    switch = get(client, WORKLOAD, kernel="saxpy", shape="409*").partition('aria-label="shape"')[2]
    assert link(switch, "any").endswith("?kernel=saxpy")
    assert re.search(r"aria-current[^>]*>409\*<", switch)


def test_a_specialist_is_picked_but_never_a_wrong_entry(client, rivals, upload):
    upload(**entry("specialist", {"small": 0.5}))
    upload(**entry("wrong", {"small": failure("small"), "large": 0.1}))
    picks = rows(client, WORKLOAD, "picks", kernel="saxpy")
    assert column(picks, "implementation") == ["specialist", "heavy"]


def test_a_defined_kernel_is_filtered_by_preset_and_tensor_shape(client, upload):
    cases = find_kernel("nms").cases
    upload(**entry("a", {case.name: 1.0 for case in cases}, kernel_id="nms"))

    def chosen(**choice):
        return column(rows(client, WORKLOAD, "picks", kernel="nms", **choice), "case")

    assert chosen(preset="smoke") == [case.name for case in cases if "smoke" in case.presets]
    yolo = [case.name for case in cases if case.signature.inputs["boxes"].shape == (1, 8400, 4)]
    assert chosen(shape="1x8400x4") == chosen(shape="boxes[1]=8400, boxes[0]<2") == yolo


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"case": "tiny"}, 'no case matches "tiny"'),
        ({"weight": "small"}, "NAME:NUMBER"),
        ({"weight": "small:-1"}, "at least 0"),
        ({"shape": "m>1"}, "known: n, type"),
        ({"shape": "n>big"}, "needs a number"),
        ({"shape": "n>9999"}, "no case is left"),
    ],
)
def test_a_slip_is_named_beside_the_form(client, rivals, choice, message):
    page = get(client, WORKLOAD, 400, kernel="saxpy", **choice)
    assert message in plain(page)
    assert 'name="weight"' in page
