"""Real files of profilers and other harnesses, and files that were once misread."""

import json

import pytest

from tests.conftest import SAMPLES_DIR
from zoo.compare.comparing import compare
from zoo.importers.options import Options
from zoo.importers.reading import read_path

pytestmark = pytest.mark.samples

RESULTS, FAULTS = SAMPLES_DIR / "inputs/results", SAMPLES_DIR / "inputs/faults"
ANSWERS = [
    pytest.param(answer, id=answer["file"])
    for listing in RESULTS.glob("answers.json")
    for answer in json.loads(listing.read_text())
]


def is_spot(spot, submission, case):
    if spot["match"][0].isdigit():
        return [case.id] == spot["match"]
    label = f"{submission.implementation.name} {case.label}"
    is_its_commit = spot.get("commit") in (None, submission.commit.id)
    return is_its_commit and all(part in label for part in spot["match"])


@pytest.mark.parametrize("answer", ANSWERS or [None])
def test_a_real_file_gives_its_known_values(answer):
    found = read_path(RESULTS / answer["file"])

    cases = [(s, case) for s in found.submissions for case in s.cases]
    series = len(found.submissions) if any("own" in c.role for c in found.columns) else 1
    assert sum(len(case.samples) or 1 for _, case in cases) == answer["rows"] * series
    for spot in answer["spots"]:
        case = next(case for s, case in cases if is_spot(spot, s, case))
        if spot["seconds"] is None:
            assert (case.time_s, case.rate.value) == (None, pytest.approx(spot["bytes_per_s"]))
        else:
            # A case that repeats is known by its first row.
            assert (*case.samples, case.time_s)[0] == pytest.approx(spot["seconds"], rel=1e-9)


@pytest.mark.parametrize(
    ("base", "new", "metric", "verdicts", "status"),
    [
        ("nsys_base.csv", "nsys_new.csv", None, {"same": 2}, 0),
        ("time_and_rate_slow.csv", "time_and_rate_fast.csv", None, {"faster": 2}, 0),
        ("time_and_rate_slow.csv", "time_and_rate_fast.csv", "ms", {"faster": 2}, 0),
        ("same_name_base.json", "same_name_new.json", None, {"same": 2, "slower": 1}, 1),
        ("batch_time_base.json", "batch_time_new.json", None, {"same": 1}, 0),
        (
            "rounded_to_zero_base.csv",
            "rounded_to_zero_new.csv",
            None,
            {"same": 2, "inconclusive": 1},
            3,
        ),
    ],
)
def test_two_runs_compare_rightly(base, new, metric, verdicts, status):
    sides = [read_path(FAULTS / name, Options(metric=metric)).submissions for name in (base, new)]

    comparison = compare(*sides)

    assert (comparison.counts, comparison.exit_status) == (verdicts, status)
    assert any("batch time" in w and "2.00x" in w for w in comparison.warnings) == ("batch" in base)


def test_single_files_give_their_times_and_warnings():
    [skewed] = read_path(FAULTS / "nsys_skewed.csv").submissions[0].cases
    naive, tiled = read_path(FAULTS / "row_per_variant.csv").submissions

    assert [skewed.time_s, skewed.metrics[1].value] == pytest.approx([29.5e-6, 10])
    assert (naive.implementation.name, tiled.implementation.name) == ("naive", "tiled")
    assert [case.id for case in naive.cases] == [case.id for case in tiled.cases]
    assert [case.time_s for case in tiled.cases] == pytest.approx([0.31e-3, 2.2e-3])
    assert "--profile" in read_path(FAULTS / "profiling_run.json").warnings[0]
    assert "rounding hides" in read_path(FAULTS / "rounded_to_zero_base.csv").warnings[0]
