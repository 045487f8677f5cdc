"""Other tools' real output, and files that fooled other dashboards, against their known values."""

import json
from collections import Counter

import pytest

from tests.conftest import SAMPLES_DIR
from zoo.importers.reading import read_path
from zoo.results import Status

pytestmark = pytest.mark.samples

SAMPLES = SAMPLES_DIR / "samples"
EXPECTED = [
    pytest.param(listing.parent / entry["file"], entry, id=entry["file"])
    for listing in sorted(SAMPLES.glob("*/expected.json"))
    for entry in json.loads(listing.read_text())
]


def is_spot(spot, submission, case):
    if (identity := spot.get("case")) is None:
        label = f"{submission.implementation.name} {case.label}"
        return all(part in label for part in spot["match"])
    if "axes" not in identity:
        return case.label in identity.values()
    return (
        {name: str(value) for name, value in case.axes.items()} == identity["axes"]
        and case.label.startswith(identity.get("benchmark", ""))
        and identity.get("device") in (None, submission.device.name)
    )


@pytest.mark.parametrize(("path", "expected"), EXPECTED or [(None, None)])
def test_a_sample_gives_its_known_values(path, expected):
    reading = read_path(path)

    cases = [(submission, case) for submission in reading.submissions for case in submission.cases]
    statuses = Counter(case.status for _, case in cases)
    assert reading.format == expected["format"].removesuffix("-old")
    assert len(cases) == expected["rows"]
    assert statuses[Status.SKIPPED] == expected["skipped"]
    assert statuses[Status.FAILED] == expected["failed"]
    for spot in expected["spots"]:
        [case] = [case for submission, case in cases if is_spot(spot, submission, case)]
        if spot["seconds"] is not None:
            assert case.time_s == pytest.approx(spot["seconds"], rel=1e-9, abs=0)
        elif spot["unit"] == "GB/s":
            assert case.rate.value == pytest.approx(spot["value"] * 1e9, rel=1e-9)
        else:
            assert {m.name: m.value for m in case.metrics}["value"] == pytest.approx(spot["value"])
    if "ran_at_utc" in expected:
        assert f"{reading.submissions[0].ran_at:%FT%TZ}" == expected["ran_at_utc"]


@pytest.mark.parametrize(
    ("csv", "old_json"),
    [
        ("skip_2021", "skip_2021-12_dicts"),
        ("auto_throughput_2021", "auto_throughput_2021-12_dicts"),
    ],
)
def test_nvbench_s_csv_and_json_of_one_run_agree(csv, old_json):
    def values(path):
        submissions = read_path(SAMPLES / "real" / path).submissions
        return {(s.device.name, c.id): (c.time_s, c.noise) for s in submissions for c in s.cases}

    assert values(f"nvbench-csv/{csv}.csv") == values(f"nvbench-json-old/{old_json}.json")


def test_real_side_files_become_samples():
    [submission] = read_path(SAMPLES / "real/nvbench-json/lz4_run1.json").submissions

    assert [len(case.samples) for case in submission.cases] == [1836, 1628]
