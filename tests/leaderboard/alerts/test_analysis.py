import random

import pytest

from leaderboard import moderation
from leaderboard.alerts import alerts, analysis, detection, states
from leaderboard.alerts.analysis import analyse_changes
from leaderboard.alerts.models import Alert, Delivery, Finding, Speedup, State, Webhook
from leaderboard.ingest.rebuild import derive_again
from leaderboard.models import Case, Device, Entry, key_of
from leaderboard.pages.case import alert_marks
from leaderboard.scheduler.periodic import run_chores
from tests.leaderboard.alerts.runs import FAILS, SKIPPED

GOOD, SLOW = {"a": 1, "b": 2}, {"a": 1.2, "b": 2}


def raised():
    """Each listed alert as its submission and its cases."""
    return [
        (alert.submission, sorted(f.case.name for f in alert.findings.all()))
        for alert in alerts.listed().order_by("submission__ran_at")
    ]


def test_an_upload_raises_nothing_until_the_background_work_runs(trunk):
    bad = trunk.step(analyse=False)
    assert raised() == []
    run_chores()
    assert raised() == [(bad, ["a"])]


def test_a_step_in_several_cases_is_one_alert_however_many_runs_follow(trunk):
    trunk.repeat(10, {"a": 1, "b": 2, "c": 3}, analyse=False)
    bad = trunk.repeat(4, {"a": 1.05, "b": 2.1, "c": 3})
    [alert] = Alert.objects.all()
    for _ in range(12):
        trunk.repeat(4, {"a": 1.05, "b": 2.1, "c": 3}, analyse=False)
        analyse_changes()
    assert list(Alert.objects.all()) == [alert]
    assert raised() == [(bad, ["a", "b"])]
    assert alert.previous == trunk.runs[9]
    assert alert.worst_ratio == pytest.approx(1.05, abs=0.01)


def test_each_step_has_its_alert_and_a_speed_up_has_none(trunk):
    Webhook.objects.create(url="http://127.0.0.1:9/")
    first = trunk.step()
    trunk.repeat(4, {"a": 1.2, "b": 1})
    second = trunk.repeat(2, {"a": 1.5, "b": 1})
    assert raised() == [(first, ["a"]), (second, ["a"])]
    assert (Speedup.objects.get().submission, Delivery.objects.count()) == (trunk.runs[8], 2)


def test_a_large_jump_is_shown_at_once_and_confirmed_by_the_next_run(trunk):
    trunk.repeat(5, GOOD)
    trunk.add(SLOW)
    alert = Alert.objects.get(confirmed=False)
    trunk.add(SLOW)
    assert Alert.objects.get(confirmed=True) == alert


def test_one_disturbed_run_leaves_no_alert(trunk):
    trunk.repeat(6, GOOD)
    trunk.add({"a": 3, "b": 6})
    trunk.add({"a": 1.02, "b": 2})
    assert not Alert.objects.exists()


@pytest.mark.parametrize("pace", [1, 7, 100])
def test_the_findings_are_the_same_at_any_pace_of_upload(trunk, monkeypatch, pace):
    monkeypatch.setattr(detection, "_BLOCK", 12)
    for number in range(50):
        steps = 2 ** sum(number >= first for first in (5, 23, 36))
        cases = {"a": steps, "modes": 1 + number // 3 % 2, "tuned": 1 if number < 24 else 0.5}
        trunk.add(cases, analyse=number % pace == 0)
    analyse_changes()
    assert raised() == [(trunk.runs[number], ["a"]) for number in (5, 23, 36)]
    assert [each.submission for each in Speedup.objects.all()] == [trunk.runs[24]]


def test_two_hosts_that_take_turns_send_nothing(trunk):
    Webhook.objects.create(url="http://127.0.0.1:9/")
    for host, time_ms in [("old", 1), ("new", 1.3)] * 2 + [("old", 1)]:
        trunk.repeat(4, {"a": time_ms}, environment={"host": host})
    assert (raised(), Delivery.objects.count()) == ([], 0)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_arrival_does_not_matter(trunk, seed):
    for number in random.Random(seed).sample(range(18), 18):
        trunk.add(GOOD if number < 11 else SLOW, number=number)
    assert raised() == [(trunk.runs[11], ["a"])]
    assert alerts.listed().get().previous == trunk.runs[10]


def test_bisecting_moves_the_alert_and_keeps_its_answer(trunk, account):
    for number in (0, 1, 2, 3, 4, 20, 21):
        trunk.add(GOOD if number < 20 else SLOW, number=number)
    states.decide(Alert.objects.get(), account, State.ACCEPTED, "known")
    culprit, innocent = trunk.add(SLOW, number=12), trunk.add(GOOD, number=11)
    alert = Alert.objects.get()
    assert (alert.previous, alert.submission, alert.state) == (innocent, culprit, State.ACCEPTED)


def test_a_case_that_starts_failing_alerts_once_until_it_has_passed_again(trunk):
    trunk.add({**GOOD, "never": FAILS})
    first = trunk.repeat(2, {"a": FAILS, "b": SKIPPED, "never": FAILS})
    trunk.add({"a": SKIPPED})
    trunk.add({"a": FAILS})
    trunk.add(GOOD)
    second = trunk.add({"a": FAILS})
    assert raised() == [(first, ["a"]), (second, ["a"])]


def test_a_run_that_does_not_build_fails_the_cases_that_ran_before(trunk):
    trunk.add(GOOD)
    overall = {"accept": False, "build_ok": False, "accept_reason": "nvcc: error"}
    broken = trunk.repeat(2, {}, overall=overall)
    assert raised() == [(broken, ["a", "b"])]
    assert alerts.reason_for(alerts.findings().first(), Alert.objects.get()) == "nvcc: error"


@pytest.mark.parametrize("commit", [{"dirty": True}, {"branch": "faster-maybe"}])
def test_uncommitted_code_and_other_branches_raise_nothing(trunk, commit):
    trunk.repeat(6, GOOD, analyse=False)
    trunk.repeat(3, {"a": 2, "b": FAILS}, commit=commit)
    assert raised() == []


def test_times_that_their_runner_disowned_raise_nothing(trunk):
    trunk.repeat(6, GOOD, analyse=False)
    trunk.repeat(2, {"a": {"time_s": 1.0, "accept": False}})
    trunk.repeat(2, SLOW, overall={"accept": False, "build_ok": True, "accept_reason": "busy"})
    assert raised() == []


def test_another_account_cannot_raise_an_alert_in_an_entry(trunk):
    trunk.repeat(6, GOOD, analyse=False)
    trunk.repeat(3, SLOW, by="other")
    assert raised() == []


def test_withdrawing_moves_the_alert_to_the_next_slow_run_or_retracts_it(trunk, account):
    first = trunk.step()
    trunk.add(SLOW)
    alert = Alert.objects.get()
    moderation.withdraw(first, account)
    assert raised() == []
    analyse_changes()
    assert raised() == [(trunk.runs[7], ["a"])]
    for number in (7, 8):
        moderation.withdraw(trunk.runs[number], account)
    analyse_changes()
    assert Alert.objects.get(retracted=True) == alert
    assert not Finding.objects.exists()


def test_a_falling_rate_is_a_slowdown_and_a_rising_one_is_not(trunk):
    def rates(*gflops):
        metrics = ({"metrics": [{"name": "gflops", "value": value}]} for value in gflops)
        return dict(zip("ab", metrics, strict=True))

    trunk.repeat(5, rates(100, 100), analyse=False)
    bad = trunk.repeat(2, rates(50, 200))
    assert raised() == [(bad, ["a"])]
    finding = Finding.objects.get()
    assert (finding.before, finding.after, finding.ratio) == pytest.approx((100e9, 50e9, 2))


def test_quick_partial_runs_do_not_hide_a_step_between_full_ones(trunk):
    full = dict.fromkeys("abcde", 1)
    trunk.repeat(5, full, analyse=False)
    bad = trunk.add(full | {"e": 1.08})
    trunk.repeat(45, {"a": 1}, analyse=False)
    analyse_changes()
    trunk.add(full | {"e": 1.08})
    assert raised() == [(bad, ["e"])]


def test_rebuilding_and_aliasing_keep_the_alert(trunk):
    bad = trunk.step()
    alert = Alert.objects.get()
    derive_again(bad.kernel)
    moderation.set_alias(bad.device, Device.objects.create(key=key_of("H100"), name="H100"))
    analyse_changes()
    assert list(alerts.listed(device="H100")) == [alert]


def test_an_upload_during_the_analysis_is_not_lost(trunk, monkeypatch):
    trunk.add(GOOD, analyse=False)
    list_runs = analysis.list_runs

    def list_then_upload(entry_id):
        monkeypatch.undo()
        runs = list_runs(entry_id)
        trunk.add({"a": FAILS}, analyse=False)
        return runs

    monkeypatch.setattr(analysis, "list_runs", list_then_upload)
    analyse_changes()
    analyse_changes()
    assert raised() == [(trunk.runs[1], ["a"])]


def test_an_analysis_that_is_overtaken_writes_nothing(trunk, monkeypatch):
    trunk.repeat(5, GOOD, analyse=False)
    trunk.add(SLOW, analyse=False)
    list_runs = analysis.list_runs

    def list_then_be_overtaken(entry_id):
        monkeypatch.undo()
        runs = list_runs(entry_id)
        trunk.add(GOOD)
        return runs

    monkeypatch.setattr(analysis, "list_runs", list_then_be_overtaken)
    analyse_changes()
    assert raised() == []
    entry = Entry.objects.get()
    assert entry.analysed_revision == entry.revision


def test_muting_silences_later_alerts_on_those_cases_until_it_is_reopened(trunk, account):
    def flake(*names):
        trunk.add(GOOD)
        return trunk.add(GOOD | dict.fromkeys(names, FAILS)).alert

    first = flake("a")
    states.decide(first, account, State.MUTED, "flaky")
    assert (flake("a").state, flake("a", "b").state) == (State.MUTED, State.OPEN)
    states.decide(first, account, State.OPEN, "")
    assert flake("a").state == State.OPEN


def test_marks_take_one_query(trunk, django_assert_num_queries):
    bad = trunk.step()
    a, b = Case.objects.order_by("name")
    board_id = bad.entry.board_id
    with django_assert_num_queries(1):
        [mark] = alert_marks(board_id, a.pk)
    assert (mark.submission_id, mark.state) == (bad.pk, "open")
    assert mark.text.endswith("% slower")
    assert alert_marks(board_id, b.pk) == []
