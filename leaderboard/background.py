"""Work that is done outside requests.

A chore finds its own pending work in the database, so a lost message loses nothing, and it may
run twice at once. `serve` runs all chores in a process of its own. Given a broker, an upload
also sends them to Celery, and `serve` only catches up.
"""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from django.conf import settings
from django.db import close_old_connections
from django.utils.module_loading import autodiscover_modules

from zoo.fleet import hide_secrets

CATCH_UP_S = 30.0
_TICK_S = 0.25

Work = Callable[[], None]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Chore:
    work: Work
    every_s: float
    after_upload: bool

    @property
    def pause_s(self) -> float:
        is_celerys = self.after_upload and settings.CELERY_BROKER_URL
        return max(self.every_s, CATCH_UP_S) if is_celerys else self.every_s


_registered: list[_Chore] = []


def chore(*, every_s: float, after_upload: bool = False) -> Callable[[Work], Work]:
    """Register a function of an app's chores.py."""

    def register(work: Work) -> Work:
        _registered.append(_Chore(work, every_s, after_upload))
        return work

    return register


def run_chores(*, after_upload_only: bool = False) -> None:
    """Each chore once, here and now."""
    for each in _chores():
        if each.after_upload or not after_upload_only:
            each.work()


def keep_running_chores(should_stop: Callable[[], bool]) -> None:
    due = dict.fromkeys(_chores(), 0.0)
    while not should_stop():
        for each in due:
            if time.monotonic() >= due[each]:
                pause_s = _attempt(each)
                due[each] = time.monotonic() + pause_s
        time.sleep(_TICK_S)


def after_upload() -> None:
    """Returns at once: a thread talks to the broker, which may be down or slow."""
    if settings.CELERY_BROKER_URL:
        _sender().set()


def _chores() -> list[_Chore]:
    autodiscover_modules("chores")
    return _registered


def _attempt(each: _Chore) -> float:
    """Returns how long from now to try again."""
    try:
        close_old_connections()
        each.work()
    except Exception:
        _log.exception("The chore %s failed and will be tried again.", each.work.__name__)
        return max(each.pause_s, 5.0)
    return each.pause_s


@cache
def _sender() -> threading.Event:
    wanted = threading.Event()
    threading.Thread(target=_keep_sending, args=[wanted], name="chores", daemon=True).start()
    return wanted


def _keep_sending(wanted: threading.Event) -> None:
    from leaderboard.tasks import run_upload_chores

    while wanted.wait():
        wanted.clear()
        try:
            run_upload_chores.apply_async(retry=False, expires=10 * CATCH_UP_S)
        except Exception as error:
            cause = hide_secrets(str(error))
            _log.warning("The broker cannot be reached, so `serve` will catch up: %s", cause)
            time.sleep(5.0)
        # One task covers all the uploads that came meanwhile.
        time.sleep(_TICK_S)
