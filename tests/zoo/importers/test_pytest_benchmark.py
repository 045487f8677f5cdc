import json
from datetime import UTC, datetime

import pytest

from tests.zoo.importers.reading import cases, file_text, metrics, reading
from zoo.results import Commit

LABEL = "tests/test_a.py::test_sort[100]"


def test_tests_of_one_name_in_two_files_stay_apart():
    first, second = cases(file_text("pytest.json")).values()

    assert (first.label, first.time_s, first.samples) == (LABEL, 0.002, (0.002, 0.001, 0.006))
    assert first.axes == {"benchmark": "tests/test_a.py::test_sort", "size": 100}
    assert (first.noise, metrics(first)["swaps"]) == pytest.approx((0.1, 12))
    assert (second.time_s, second.noise) == (0.5, None)


def test_the_file_gives_the_project_machine_commit_and_date():
    [submission] = reading(file_text("pytest.json")).submissions

    assert (submission.kernel_id, submission.device.name) == ("sorter", "Example CPU")
    assert submission.ran_at == datetime(2023, 3, 4, 5, 6, 7, 8, tzinfo=UTC)
    assert submission.commit == Commit("0123abc", "tuning", dirty=False)


@pytest.mark.parametrize("name", ["main", "master", "(detached head)"])
def test_the_default_branch_and_a_detached_head_name_no_branch(name):
    text = file_text("pytest.json").replace('"tuning"', f'"{name}"')

    assert reading(text).submissions[0].commit.branch is None


def test_an_unversioned_run_has_no_commit():
    text = file_text("pytest.json").replace("0123abc", "unversioned")

    assert reading(text).submissions[0].commit == Commit()


def test_many_rounds_are_thinned_over_the_whole_run():
    document = json.loads(file_text("pytest.json"))
    document["benchmarks"][0]["stats"]["data"] = [float(n) for n in range(1, 20_001)]

    assert cases(document)[LABEL].samples == tuple(range(1, 20_001, 2))
