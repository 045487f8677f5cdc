import threading

import pytest

from leaderboard import background, tasks


@pytest.fixture
def done(monkeypatch):
    """The names of the chores that have run, from a registry of this test's own."""
    background._chores()
    monkeypatch.setattr(background, "_registered", [])
    monkeypatch.setattr(background, "close_old_connections", lambda: None)
    return []


def test_a_failing_chore_does_not_stop_the_others(done, caplog):
    background.chore(every_s=0)(lambda: 1 / 0)
    background.chore(every_s=0)(lambda: done.append("sound"))
    background.keep_running_chores(should_stop=lambda: len(done) == 2)
    assert caplog.text.count("will be tried again") == 1


def test_celery_runs_only_the_chores_that_follow_an_upload(done):
    background.chore(every_s=1)(lambda: done.append("periodic"))
    background.chore(every_s=1, after_upload=True)(lambda: done.append("after upload"))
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
