from datetime import UTC, datetime, timedelta

import pytest

from leaderboard.scheduler import periodic
from leaderboard.site.celery import app
from zoo.errors import InputError


@pytest.fixture
def done(monkeypatch):
    """The names of the chores that have run, from a registry of this test's own."""
    periodic._declared()  # The apps' own go in the real one.
    monkeypatch.setattr(periodic, "_chores", [])
    monkeypatch.setattr(periodic, "_declared", lambda: periodic._chores)
    monkeypatch.setattr(periodic, "close_old_connections", lambda: None)
    return []


def test_a_failing_chore_does_not_stop_the_others(done, caplog):
    periodic.chore(every_s=0)(lambda: 1 / 0)
    periodic.chore(every_s=0)(lambda: done.append("sound"))
    periodic.keep_running_chores(should_stop=lambda: len(done) == 2)
    assert caplog.text.count("will be tried again") == 1


def test_beat_runs_each_chore_of_the_list_when_it_is_due(done):
    periodic.chore(every_s=0)(lambda: done.append("often"))
    periodic.chore(every_s=3600)(lambda: done.append("hourly"))
    for _ in range(2):
        app.tasks[app.conf.beat_schedule["chores"]["task"]]()
    assert done == ["often", "hourly", "often"]


def test_serve_runs_the_nightly_chore_once_when_the_clock_passes_its_time(done, settings):
    soon = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=2)
    settings.ZOO_NIGHTLY_KERNELS, settings.ZOO_NIGHTLY_AT = ["nms"], soon.time().isoformat()
    periodic.chore(every_s=periodic.NIGHTLY)(lambda: done.append(datetime.now(UTC) >= soon))
    later = iter([False] * 2 + [True])
    periodic.keep_running_chores(should_stop=lambda: bool(done) and next(later))
    assert done == [True]


@pytest.mark.parametrize("typed", ["14.30", "02,30", "02:00+02:00", "2am", "25:00"])
def test_a_nightly_time_that_could_be_misread_is_refused(settings, typed):
    settings.ZOO_NIGHTLY_KERNELS, settings.ZOO_NIGHTLY_AT = ["nms"], typed
    with pytest.raises(InputError, match="ZOO_NIGHTLY_AT"):
        periodic.nightly_time()
