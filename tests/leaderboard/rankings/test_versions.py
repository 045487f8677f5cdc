import statistics

import pytest
from django.contrib.auth.models import User
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from leaderboard.alerts.detection import list_runs, read_windows
from leaderboard.ingest.rebuild import derive_again
from leaderboard.models import Kernel, Version
from tests.leaderboard.boards import FAILED, SKIPPED, entry, metrics, ranking, ranks, run


def test_the_newest_version_is_shown_though_slower_and_uploaded_first(upload):
    upload(**run("k", 2, "v2", x=5))
    upload(**run("k", 1, "v1", x=1))
    assert (entry("k").source_hash, entry("k").score) == ("v2", 5)


def test_a_version_has_the_median_of_its_last_five_runs(upload):
    for day, time_s in enumerate([1, 1, 1, 9, 2, 7, 8, 3], start=1):
        upload(**run("k", day, "v1", x=time_s))
    assert entry("k").score == 7


def test_a_workers_times_are_neither_pooled_with_the_codes_own_nor_watched(upload):
    for day in (1, 2):
        upload(**run("k", day, "v1", x=1))
    last = upload(**run("k", 3, "v1", x=metrics(time_s=3, timed_by_worker=1)))
    assert (entry("k").score, entry("k").run_count, entry("k").timed_by_worker) == (3, 1, True)
    [window] = read_windows(list_runs(last.entry_id), 0)
    assert str(window.values.tolist()) == "[[1.0, 1.0, nan]]"


def test_without_a_hash_the_commit_is_the_version_and_else_the_submission(upload):
    for day, time_s in enumerate([1, 2, 6], start=1):
        upload(**run("committed", day, x=time_s), commit={"id": "abc"})
        upload(**run("loose", day, x=time_s))
    assert (entry("committed").score, entry("loose").score) == (2, 6)


def test_a_partial_run_knocks_nothing_off_until_its_version_is_complete(upload):
    upload(**run("k", 1, "v1", a=4, b=4))
    partial = upload(**run("k", 2, "v2", a=1, b=SKIPPED))
    assert (entry("k").score, entry("k").newer_submission_id) == (4, partial.pk)
    assert entry("k", globs=["a"]).score == 1
    upload(**run("k", 3, "v2", b=1))
    assert (entry("k").source_hash, entry("k").score) == ("v2", 1)


@pytest.mark.parametrize("version", ["v1", "v2", None])
def test_a_failure_takes_the_rank_and_leaves_the_last_good_score(upload, version):
    upload(**run("k", 1, "v1", a=2, b=2))
    upload(**run("k", 2, version, a=2, b=FAILED))
    upload(**run("k", 3, version, a=2, b=FAILED))
    failed = entry("k")
    assert (failed.rank, failed.score, failed.last_good_score) == (None, None, 2)
    assert failed.reason == "Failed b: wrong at [3]"
    upload(**run("k", 4, version, a=2, b=2))
    assert entry("k").rank == 1


def test_a_later_skip_does_not_hide_a_failure(upload):
    upload(**run("k", 1, "v1", a=1))
    upload(**run("k", 2, "v1", a=FAILED))
    upload(**run("k", 3, "v1", a=SKIPPED))
    assert entry("k").failed_cases == ("a",)


def test_an_entry_that_lacks_cases_ranks_on_those_it_has(upload):
    upload(**run("full", a=2, b=2, c=2))
    upload(**run("part", a=1, b=SKIPPED))
    part = entry("part")
    assert (part.rank, part.missing_cases) == (None, ("b", "c"))
    assert part.reason == "Lacks 2 of 3 cases: b, c (skipped: does not fit)"
    assert ranks(names=part.good_cases) == {"part": 1, "full": 2}


def test_a_time_that_its_runner_does_not_accept_earns_no_rank(upload):
    stored = upload(**run("k", x={"time_s": 3, "accept": False, "accept_reason": "throttled"}))
    assert (entry("k").rank, entry("k").reason) == (None, "Not accepted on x: throttled")
    assert stored.results.get().time_s == 3


@pytest.mark.parametrize("flag", ["accept", "build_ok"])
@pytest.mark.parametrize("cases", [{"x": 1}, {}])
def test_a_refused_submission_shows_its_reason(upload, flag, cases):
    overall = {"accept": True, "build_ok": True, "accept_reason": "nvcc died", flag: False}
    upload(**run("good", x=2))
    upload(**run("bad", **cases), overall=overall)
    assert ranks() == {"good": 1, "bad": None}
    assert "nvcc died" in entry("bad").reason


def test_a_branch_moves_no_board_but_can_be_shown(upload):
    upload(**run("k", 1, "v1", x=4), commit={"branch": "master"})
    upload(**run("rival", x=2), commit={"branch": "main"})
    upload(**run("k", 2, "v1", x=1), commit={"branch": "faster"})
    upload(**run("newcomer", x=3), commit={"branch": "faster"})
    assert ranks() == ranks(branch="other") == {"rival": 1, "k": 2}
    assert ranks(branch="faster") == {"k": 1, "rival": 2, "newcomer": 3}


def test_no_account_writes_into_anothers_entry(upload):
    upload("ann", **run("k", 1, x=1))
    upload("bob", **run("k", 2, x=FAILED))
    assert [(e.account, e.rank) for e in ranking().entries] == [("ann", 1), ("bob", None)]


def test_superseded_versions_are_not_read_again(upload):
    for day in range(1, 11):
        upload(**run("k", day, f"v{day}", x=day))
    assert Version.objects.filter(live=True).count() == 1


OUTCOMES = st.sampled_from([1, 2, 3, 5, FAILED, SKIPPED])
RUNS = st.tuples(st.sampled_from("uvw"), st.dictionaries(st.sampled_from("ab"), OUTCOMES))


def score_by_the_rules(history, cases):
    """From all the runs, oldest first, with none of the server's shortcuts."""
    versions = list(dict.fromkeys(version for version, _ in reversed(history)))

    def runs_of(version, case):
        return [o[case] for v, o in history if v == version and o.get(case, SKIPPED) != SKIPPED]

    for version in versions:
        runs = [runs_of(version, case) for case in cases]
        if all(runs):
            # A case that is not chosen still counts against it.
            on_b = next(filter(None, (runs_of(v, "b") for v in (version, *versions))), [1])
            if any(each[-1] == FAILED for each in (*runs, on_b)):
                return None
            times = [statistics.median([t for t in each if t != FAILED][-5:]) for each in runs]
            return pytest.approx(statistics.geometric_mean(times))
    return None


def test_standings_follow_the_rules_in_any_order_of_upload_and_after_a_rebuild(upload):
    upload(**run("founder", a=1, b=1))

    @settings(max_examples=30)
    @given(st.lists(RUNS, min_size=1, max_size=8), st.randoms(use_true_random=False))
    def check(history, random):
        with transaction.atomic():
            for day in random.sample(range(len(history)), len(history)):
                version, outcomes = history[day]
                upload(**run("k", day + 1, version, **outcomes))
            for cases in ("ab", "a"):
                assert entry("k", names=list(cases)).score == score_by_the_rules(history, cases)
            before = entry("k")
            derive_again(Kernel.objects.get())
            assert entry("k") == before
            transaction.set_rollback(True)

    check()


def test_a_ranking_is_never_stale(upload, account):
    for name in "abc":
        upload(**run(name, 1, f"{name}1", x=5))
    assert entry("a").score == 5
    upload(**run("a", 2, "a1", x=1))
    assert entry("a").score == 3
    User.objects.filter(pk=account.pk).update(username="renamed")
    assert entry("b").account == "renamed"
    upload(by="renamed", **run("c", 2, "c1", x=9))
    assert [entry(name).score for name in "abc"] == [3, 5, 7]
