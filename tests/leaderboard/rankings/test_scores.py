import pytest

from leaderboard.models import Kernel
from leaderboard.rankings.leaders import refresh_summaries, summarise_boards
from leaderboard.rankings.types import Trust
from tests.leaderboard.boards import UNCHECKED, entry, metrics, ranking, ranks, run
from zoo.errors import InputError


def noisy(time_s, noise):
    stated = {"name": "noise", "value": noise, "hint": "percentage"}
    return {"metrics": [{"name": "time_s", "value": time_s}, stated]}


def test_the_score_is_the_geometric_mean(upload):
    upload(**run("lopsided", a=1, b=100))
    upload(**run("even", a=20, b=20))
    first, second = ranking().entries
    assert (first.implementation, first.rank, first.score) == ("lopsided", 1, pytest.approx(10))
    assert (second.rank, second.score) == (2, 20)
    assert (first.cases_won, second.cases_won) == (1, 1)


def test_entries_within_one_percent_share_a_rank_and_ties_do_not_chain(upload):
    for name, time_s in {"a": 1, "b": 1.008, "c": 1.016, "d": 2}.items():
        upload(**run(name, x=time_s))
    assert ranks() == {"a": 1, "b": 1, "c": 3, "d": 4}


@pytest.mark.parametrize(
    ("slower", "noise", "rank"), [(1.005, 0.002, 2), (1.04, 0.05, 1), (1.5, 9.0, 2)]
)
def test_known_noise_decides_ties_but_cannot_buy_a_rank(upload, slower, noise, rank):
    upload(**run("fast", x=noisy(1, noise)))
    upload(**run("slow", x=noisy(slower, noise)))
    assert ranks()["slow"] == rank


def test_a_kernel_without_times_ranks_by_rate_higher_first(upload):
    upload(**run("low", x=metrics(gflops=900)))
    upload(**run("high", x=metrics(tflops=2)))
    upload(**run("other kind", x=metrics(gbps=1e6)))
    assert ranks() == {"high": 1, "low": 2, "other kind": None}
    assert entry("high").score == 2e12


def test_a_bare_number_ranks_nobody_and_settles_nothing(upload):
    upload(**run("bare", x=metrics(value=3)))
    assert "no time or rate" in entry("bare").reason
    upload(**run("timed", x=metrics(latency_ms=2)))
    assert ranks() == {"timed": 1, "bare": None}


def test_extreme_times_give_finite_figures(upload):
    upload(**run("tiny", a=5e-324, b=5e-324))
    for day in (1, 2):
        upload(**run("huge", day, "v1", a=1.79e308, b=1.79e308))
    Kernel.objects.update(baselines={"cuda": "huge"})
    assert [(e.score, e.speedup) for e in ranking().entries] == [(5e-324, None), (1.79e308, 1)]


def test_a_subset_and_weights_rank_anew(upload):
    upload(**run("small", n_1=1, n_2=1, m_1=100))
    upload(**run("large", n_1=3, n_2=3, m_1=1))
    assert ranks()["large"] == 1
    assert ranks(globs=["n_*"])["small"] == 1
    assert ranks(names=["n_1"])["small"] == 1
    assert ranks(weights={"n_1": 10})["small"] == 1
    assert [case.name for case in ranking(weights={"m_1": 0}).cases] == ["n_1", "n_2"]


@pytest.mark.parametrize(
    "choice",
    [{"globs": ["z*"]}, {"preset": "z"}, {"weights": {"x": -1}}, {"weights": {"x": 0}}],
)
def test_a_choice_of_no_case_is_refused(upload, choice):
    upload(**run("one", x=1))
    with pytest.raises(InputError):
        ranking(**choice)


def test_unchecked_times_rank_on_an_external_kernel_marked(upload):
    upload(**run("imported", x=UNCHECKED))
    assert (entry("imported").rank, entry("imported").trust) == (1, Trust.UNCHECKED)


@pytest.mark.parametrize(
    ("by", "version", "time_s", "trust"),
    [
        ("bob", "v1", 1.005, Trust.REPRODUCED),
        ("bob", "v1", 1.2, Trust.SELF_REPORTED),
        ("bob", "v2", 1, Trust.SELF_REPORTED),
        ("local", "v1", 1, Trust.SELF_REPORTED),
    ],
)
def test_only_another_accounts_like_run_of_the_source_reproduces(
    upload, by, version, time_s, trust
):
    upload(**run("mine", 1, "v1", x=1))
    upload(by, **run("copy", 1, version, x=time_s))
    upload(by, **run("copy", 2, "moved on", x=7))
    assert entry("mine").trust is trust


def test_ranking_takes_three_queries_however_much_there_is(upload, django_assert_num_queries):
    for day in range(1, 13):
        upload(f"user{day % 3}", **run(f"entry{day % 4}", day, f"v{day}", a=day, b=day))
    # Two more find the kernel and the board.
    with django_assert_num_queries(5):
        assert len(ranking().entries) == 12


def test_the_leaders_are_current_before_and_after_they_are_stored(
    upload, django_assert_num_queries
):
    upload(**run("slow", x=2))
    refresh_summaries()
    upload(**run("fast", x=1))
    [fresh] = summarise_boards()
    refresh_summaries()
    with django_assert_num_queries(1):
        assert summarise_boards() == [fresh]
    assert (fresh.leaders, fresh.score, fresh.entry_count) == (["fast"], 1, 2)
