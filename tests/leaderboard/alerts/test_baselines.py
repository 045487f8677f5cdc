import pytest

from leaderboard import moderation
from leaderboard.series.base_runs import find_base, history_before
from tests.leaderboard.alerts.runs import commit_of, document

CASES = {"a": 1}


@pytest.mark.parametrize("base", [commit_of(1), commit_of(1)[:8]])
def test_a_branch_is_compared_with_its_base_commit(trunk, base):
    trunk.repeat(3, CASES)
    assert find_base(trunk.add(CASES, commit={"branch": "pr", "base": base})) == trunk.runs[1]


def test_an_unmeasured_base_falls_back_on_the_latest_and_never_on_an_earlier_push(trunk):
    latest = trunk.add(CASES, number=5)
    trunk.add(CASES, number=4)
    trunk.add(CASES, number=6, commit={"branch": "pr"})
    push = trunk.add(CASES, number=7, commit={"branch": "pr", "base": commit_of(6)})
    assert find_base(push) == latest


def test_there_is_no_base_without_a_run_of_the_default_branch(trunk):
    trunk.add(CASES, commit={"branch": "pr"})
    assert find_base(trunk.add(CASES, commit={"branch": "pr"})) is None


def test_withdrawn_and_uncommitted_runs_are_passed_over(trunk, account):
    clean = trunk.add(CASES)
    moderation.withdraw(trunk.add(CASES), account)
    trunk.add(CASES, commit={"dirty": True})
    assert find_base(trunk.add(CASES, commit={"branch": "pr", "base": commit_of(2)})) == clean


def test_the_same_implementation_of_another_account_serves_when_there_is_no_own(trunk):
    theirs = trunk.add(CASES)
    trunk.add(CASES, implementation={"name": "unrelated"})
    assert find_base(trunk.add(CASES, by="pulls", commit={"branch": "pr"})) == theirs


def test_the_answer_to_a_branch_upload_links_to_the_comparison(trunk, api):
    base = trunk.add(CASES)
    body = document(1, {"a": 2}, commit={"branch": "pr"})
    answer = api.post("/api/v1/submissions/", body, "application/json").json()
    assert answer["comparison_url"].endswith(f"/compare/?base={base.pk}&new={answer['id']}")
    assert "slower" in api.get(answer["comparison_url"]).text
    assert "Compare it with its base" in api.get(answer["url"]).text


def test_the_history_ends_at_the_base(trunk, django_assert_num_queries):
    for time_ms in (1, 2, 3):
        trunk.add({"a": time_ms})
    with django_assert_num_queries(1):
        assert history_before(trunk.runs[1]) == {"a": pytest.approx([1e-3, 2e-3], rel=0.02)}
