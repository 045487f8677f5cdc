import threading
from datetime import UTC, datetime, timedelta

import pytest
from django.utils.module_loading import import_string

from leaderboard.scheduler import periodic, tasks
from zoo.errors import InputError


@pytest.fixture
def done(monkeypatch):
    """The names of the chores that have run, from a registry of this test's own."""
    monkeypatch.setattr(periodic, "CHORES", [])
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
        tasks.app.tasks[tasks.beat_schedule()["chores"]["task"]]()
    assert done == ["often", "hourly", "often"]


def test_serve_runs_the_nightly_chore_once_when_the_clock_passes_its_time(
    done, settings, monkeypatch
):
    soon = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=2)
    settings.ZOO_NIGHTLY_KERNELS, settings.ZOO_NIGHTLY_AT = ["nms"], soon.time().isoformat()
    monkeypatch.setattr(periodic.NIGHTLY, "work", lambda: done.append(datetime.now(UTC) >= soon))
    later = iter([False] * 2 + [True])
    periodic.keep_running_chores(should_stop=lambda: bool(done) and next(later))
    assert done == [True]


@pytest.mark.parametrize("typed", ["14.30", "02,30", "02:00+02:00", "2am", "25:00"])
def test_a_nightly_time_that_could_be_misread_is_refused(settings, typed):
    settings.ZOO_NIGHTLY_KERNELS, settings.ZOO_NIGHTLY_AT = ["nms"], typed
    with pytest.raises(InputError, match="ZOO_NIGHTLY_AT"):
        periodic.nightly_time()


def test_every_chore_names_a_function():
    assert all(callable(import_string(c.work)) for c in [*periodic.CHORES, periodic.NIGHTLY])


def test_celery_runs_only_the_chores_that_follow_an_upload(done):
    periodic.chore(every_s=1)(lambda: done.append("periodic"))
    periodic.chore(every_s=1, after_upload=True)(lambda: done.append("after upload"))
    tasks.run_upload_chores()
    assert done == ["after upload"]


def test_an_upload_does_not_wait_for_the_broker(
    upload, settings, monkeypatch, django_capture_on_commit_callbacks
):
    sending, answered = threading.Event(), threading.Event()

    def hang(**_):
        sending.set()
        answered.wait()

    settings.CELERY_BROKER_URL = "memory://"
    monkeypatch.setattr(tasks.run_upload_chores, "apply_async", hang)
    with django_capture_on_commit_callbacks(execute=True):
        upload()
    assert sending.wait(30)
    answered.set()
