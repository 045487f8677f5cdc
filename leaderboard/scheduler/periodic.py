"""Work that is done outside requests. `serve` and Celery beat both run it.

A chore finds its own pending work in the database. So a lost message loses nothing, and any number
of processes may run the chores at once.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from datetime import time as time_of_day
from functools import cache

from django.conf import settings
from django.db import close_old_connections
from django.utils.module_loading import autodiscover_modules

from zoo.errors import InputError

_TICK_S = 0.25
_PAUSE_AFTER_FAILURE_S = 5.0
_LONGEST_REST_S = 20.0

Work = Callable[[], None]
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Chore:
    work: Work
    every_s: float | None
    share_of_core: float | None
    # In this process, by the monotonic clock.
    due_at: float = 0.0


# For `every_s`: whenever the clock passes ZOO_NIGHTLY_AT.
NIGHTLY = None
_chores: list[Chore] = []


def chore(*, every_s: float | None, share_of_core: float | None = None) -> Callable[[Work], Work]:
    """Declare a chore, in the chores.py of any installed app.

    `share_of_core` is for one that must look at everything to find that nothing has changed. It
    rests long enough to take no more than that.
    """

    def register(work: Work) -> Work:
        _chores.append(Chore(work, every_s, share_of_core))
        return work

    return register


def run_chores() -> None:
    """Each but the nightly ones, once, here and now."""
    for each in _declared():
        if each.every_s is not NIGHTLY:
            each.work()


def run_due_chores() -> None:
    """One that fails is logged, and does not stop the others."""
    for each in _declared():
        if each.every_s is not None and time.monotonic() >= each.due_at:
            started = time.thread_time()
            least_s = 0 if _attempt(each) else _PAUSE_AFTER_FAILURE_S
            used_s = time.thread_time() - started
            rest_s = min(used_s / each.share_of_core, _LONGEST_REST_S) if each.share_of_core else 0
            each.due_at = time.monotonic() + max(each.every_s, rest_s, least_s)


def run_nightly_chores() -> None:
    for each in _declared():
        if each.every_s is NIGHTLY:
            _attempt(each)


def keep_running_chores(should_stop: Callable[[], bool]) -> None:
    night = next_night()
    while not should_stop():
        run_due_chores()
        if night and datetime.now(UTC) >= night:
            run_nightly_chores()
            night = next_night()
        time.sleep(_TICK_S)


def nightly_time() -> time_of_day | None:
    """In UTC, or None if no kernel is run nightly."""
    if not settings.ZOO_NIGHTLY_KERNELS:
        return None
    with suppress(ValueError):
        at = time_of_day.fromisoformat(settings.ZOO_NIGHTLY_AT.zfill(5))
        # ISO 8601 would read 14.30 as a fraction of a second after 14:00.
        if not (at.utcoffset() or {".", ","} & set(settings.ZOO_NIGHTLY_AT)):
            return at
    raise InputError("ZOO_NIGHTLY_AT must be a time in UTC, such as 02:00")


def next_night() -> datetime | None:
    if (at := nightly_time()) is None:
        return None
    now = datetime.now(UTC)
    today = datetime.combine(now, at, UTC)
    return today if today > now else today + timedelta(days=1)


@cache
def _declared() -> list[Chore]:
    autodiscover_modules("chores")
    return _chores


def _attempt(each: Chore) -> bool:
    try:
        close_old_connections()
        each.work()
    except Exception:
        _log.exception("The chore %s failed and will be tried again.", each.work.__name__)
        return False
    return True
