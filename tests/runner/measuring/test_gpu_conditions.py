"""Throttling, expired holds and a busy device, played into the samples of a real CPU child."""

import itertools
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from runner.measuring import trial
from runner.measuring.caller import Caller
from runner.measuring.sampling import StoppingCriterion
from runner.suite import run_plan
from zoo.results import Status

TWENTY = StoppingCriterion(fewest=20, most=20)
SPOILT_S = 123.0


@pytest.fixture
def spoil(monkeypatch):
    """Marks the samples of the calls whose numbers `when` picks."""
    read_sample, numbers = Caller._read_sample, itertools.count(1)

    def install(when, **marks):
        def read(self, *arguments):
            sample = read_sample(self, *arguments)
            return replace(sample, time_s=SPOILT_S, **marks) if when(next(numbers)) else sample

        monkeypatch.setattr(Caller, "_read_sample", read)
        monkeypatch.setattr(trial, "_FIRST_THROTTLE_PAUSE_S", 1e-4)

    return install


def test_throttled_samples_are_dropped_counted_and_taken_again(toy, spoil):
    spoil(lambda number: number % 3 == 0, throttled=True)
    case = toy.result(rule=TWENTY)
    assert (case.status, len(case.samples), SPOILT_S in case.samples) == (Status.PASSED, 20, False)
    assert next(m.value for m in case.metrics if m.name == "throttled_count") >= 7


def test_a_device_that_stays_throttled_gives_a_time_that_is_not_accepted(toy, spoil, monkeypatch):
    spoil(lambda number: True, throttled=True)
    monkeypatch.setattr(trial, "_THROTTLE_PATIENCE_S", 1e-3)
    case = toy.result(rule=TWENTY)
    assert (case.status, case.accept_reason) == (Status.NOT_ACCEPTED, "throttled")


@pytest.mark.parametrize("overheated", [False, True])
def test_only_a_hot_device_is_left_to_rest(toy, spoil, monkeypatch, overheated):
    spoil(lambda number: number in (10, 11, 15), throttled=True, overheated=overheated)
    pauses_s = []
    clock = SimpleNamespace(perf_counter=time.perf_counter, sleep=pauses_s.append)
    monkeypatch.setattr(trial, "time", clock)
    assert toy.result(rule=TWENTY).status is Status.PASSED
    assert bool(pauses_s) is overheated
    # The pause starts short again after a good sample.
    assert max(pauses_s, default=0) <= 2e-4


def test_many_throttled_samples_far_apart_do_not_unrank_a_case(toy, spoil, monkeypatch):
    spoil(lambda number: number % 3 == 0, throttled=True, overheated=True)
    monkeypatch.setattr(trial, "_THROTTLE_PATIENCE_S", 0)
    case = toy.result(rule=StoppingCriterion(fewest=100, most=100))
    assert (case.status, SPOILT_S in case.samples) == (Status.PASSED, False)


@pytest.mark.parametrize(("expired", "marked"), [((8,), False), ((8, 9), True)])
def test_a_second_expired_hold_marks_it_as_synchronizing(toy, spoil, expired, marked):
    spoil(lambda number: number in expired, hold_expired=True)
    case = toy.result(rule=TWENTY)
    assert SPOILT_S not in case.samples
    assert any(metric.name == "synchronizes" for metric in case.metrics) is marked


def test_a_run_on_a_busy_device_is_marked(toy):
    plan = toy.plan(toy.write("mine"))
    [submission] = run_plan(replace(plan, device=replace(plan.device, busy="80% used"))).submissions
    assert submission.environment["busy"] == "80% used"
    assert "busy" in submission.accept_reason
