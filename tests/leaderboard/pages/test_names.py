"""Long names stay apart, and filters go by the names that pages show."""

import random
import re

import pytest

from leaderboard.web.formats import shorten_apart
from tests.leaderboard.boards import metrics
from tests.leaderboard.pages.reading import chart, column, entry, get, link, plain, rows
from tests.payloads import case_payload

LABELS = {
    "Scan..-1a": "Scan (Caching, Different Sizes) T=U32",
    "Scan..-2b": "Scan (Plain) T=U32",
    "Scan_Different-3c": "test_add[256]",
}
SHAPES = {"a": (4096, 8192, "f16"), "b": (512, 8192, "f32"), "c": (512, 64, "long int")}


def test_names_that_differ_anywhere_are_cut_to_texts_that_differ():
    rng = random.Random(1)
    for _ in range(200):
        stem = "".join(rng.choices("ab", k=rng.randint(1, 300)))
        places = rng.choices(range(len(stem)), k=8)
        names = {stem, *(f"{stem[:at]}X{stem[at + 1 :]}" for at in places), stem + "b"}
        short = shorten_apart(names, rng.choice((12, 36, 120)))
        assert len(set(short.values())) == len(names)


def test_headings_and_legends_keep_the_place_where_names_differ(client, upload):
    for day, tile in enumerate((64, 128), start=1):
        name = f"{'cutlass::gemm::kernel' * 3}<Tile{tile}>{'::Params::operator' * 4}"
        upload(**entry(name, {"x": 1.0}, ran_at=f"2026-01-0{day}T00:00:00Z"))
    page = get(client, "/leaderboard/", kernel="saxpy")
    for pattern in (
        r'<th scope="col" class="num gap".*?</th>',
        r"<button[^>]*data-series.*?</button>",
    ):
        found = [plain(re.sub('title="[^"]*"', "", each)) for each in re.findall(pattern, page)]
        assert sorted("64>" in text for text in found) == [False, True]
        assert max(map(len, found)) < 60


@pytest.fixture
def picked(client, upload):
    cases = {name: case_payload(name, label=label) for name, label in LABELS.items()}
    for name, (cols, count, dtype) in SHAPES.items():
        cases[name] = case_payload(name, axes={"cols": cols, "rows": count, "T": dtype})
    upload(**entry("k", cases))
    return lambda **query: rows(client, "/workload/", "picks", kernel="saxpy", **query)


@pytest.mark.parametrize(
    ("typed", "ids"),
    [
        ("*Caching*", "Scan..-1a"),
        ("*Different*", "Scan..-1a"),
        ("Scan (Caching, Different Sizes) T=U32", "Scan..-1a"),
        ("*(Plain) T=*, a b", "Scan..-2b a b"),
        ("*[256]", "Scan_Different-3c"),
        ("Scan_D*", "Scan_Different-3c"),
        ("[ab]", "a b"),
    ],
)
def test_names_and_weights_go_by_the_names_shown(picked, typed, ids):
    assert column(picked(case=typed), "case") == ids.split()
    if "a b" not in typed:
        left = column(picked(weight=f"{typed}:0"), "case")
        assert {*LABELS, *SHAPES} - set(left) == set(ids.split())


def test_a_word_is_told_to_become_a_glob(client, picked):
    assert "try *Caching*" in get(client, "/workload/", 400, kernel="saxpy", case="caching")


def test_exports_hold_the_label_and_follow_the_sort(client, picked):
    for table in ("cases", "gaps", "wide"):
        found = rows(client, "/leaderboard/", table, kernel="saxpy", **{f"{table}_sort": "-case"})
        assert column(found, "case")[-3:] == ["c", "b", "a"]
        assert set(LABELS.values()) < set(column(found, "label"))


@pytest.mark.parametrize(
    ("typed", "ids"),
    [
        ("cols!=4096 rows>=8192", "b"),
        ("cols != 4096 AND rows >= 8,192", "b"),
        ("cols≠4096 && rows≥8192", "b"),
        ("rows=8,192,cols=512", "b"),
        ("T=long int cols=512", "c"),
        ("T!=f*", "c"),
        ("COLS = 4096", "a"),
        ("cols=512,4096", "a b c"),
        ("T=f16,f32,cols=512", "b"),
        ("T!=f16|f32", "c"),
        ("512 x 64", "c"),
        ("(512, 64)", "c"),
    ],
)
def test_conditions_are_read_as_people_type_them(picked, typed, ids):
    assert column(picked(shape=typed), "case") == ids.split()


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("cols!=4096 row>=8192", "is no value of cols; the values of cols are 512, 4096"),
        ("T!=fp16", '"fp16" is no value of T; the values of T are f16, f32, long int'),
        ("rows>=8k", '>= needs a number, not "8k"'),
        ("rows=64 or rows=8192", 'there is no "or"'),
        ("rows>9000", "the values of rows are 64, 8192"),
        ("64<rows", 'no case has "64"'),
    ],
)
def test_a_malformed_condition_is_refused_with_the_values_to_pick(client, picked, typed, cause):
    assert cause in plain(get(client, "/workload/", 400, kernel="saxpy", shape=typed))


def test_picked_values_add_up(client, picked):
    page = get(client, "/workload/", kernel="saxpy")
    for value in ("512", "8192"):
        page = get(client, "/workload/" + link(page, value))
    assert "On 1 case" in page


def test_typed_filters_take_a_part_of_a_name_unless_one_is_the_whole(client, upload):
    for name in ("tuned", "Tuned_v2", "plain"):
        upload(by="Ada", **entry(name, {"x": 1.0}, commit={"id": f"c-{name}", "subject": name}))

    def found(**query):
        return sorted(
            column(rows(client, "/submissions/", "submissions", **query), "implementation")
        )

    assert found(implementation="tuned") == ["tuned"]
    assert found(implementation="TUNE", account="ad", device="GP") == ["Tuned_v2", "tuned"]
    assert found(commit="v2") == ["Tuned_v2"]
    assert column(rows(client, "/", "entries", q="plain saxpy"), "implementation") == ["plain"]
    assert len(rows(client, "/", "leaders", q="plain")) == 1


def test_no_two_metrics_of_a_run_have_one_title(client, upload):
    named = {"nv/cold/time/cpu/stdev/relative": "Noise", "nv/batch/sample_size": "Samples"}
    own = metrics(time_s=1, noise=0.1, sample_count=9)["metrics"]
    own += [{"name": name, "value": 1, "short_name": short} for name, short in named.items()]
    page = get(client, f"/submissions/{upload(cases=[case_payload(metrics=own)]).pk}/")
    assert "TimeNoiseSamplesCPU noiseBatch samples" in plain(page)


def test_a_chart_names_the_cases_that_it_cannot_show(client, upload):
    cases = {
        f"n{n}": case_payload(
            f"n{n}", axes={"n": n}, **metrics(time_s=1, **({"gbps": n} if n > 1 else {}))
        )
        for n in (1, 2, 3)
    }
    upload(**entry("a", cases))
    page = get(client, "/scaling/", kernel="saxpy")
    assert len(chart(page, "size-bytes_per_s")["series"][0]["points"]) == 2
    assert "Left out, for want of this figure: n1." in page
