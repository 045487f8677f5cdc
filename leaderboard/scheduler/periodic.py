"""The one list of work that is done outside requests. `serve` and Celery beat both run it.

A chore finds its own pending work in the database. So a lost message loses nothing, and any number
of processes may run the list at once.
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
from django.utils.module_loading import autodiscover_modules, import_string

from zoo.errors import InputError

_TICK_S = 0.25
_PAUSE_AFTER_FAILURE_S = 5.0
_LONGEST_REST_S = 20.0

Work = Callable[[], None]
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Chore:
    # A dotted path, since the work belongs to the layers above this one.
    work: str | Work
    every_s: float
    # Whether an upload also asks a Celery worker for it.
    after_upload: bool = False
    # In this process, by the monotonic clock.
    due_at: float = 0.0
    # For one that must look at everything to find that nothing has changed: it rests long enough
    # to take no more than this share of a core.
    share_of_core: float | None = None

    def rest_s(self, used_s: float) -> float:
        earned_s = min(used_s / self.share_of_core, _LONGEST_REST_S) if self.share_of_core else 0
        return max(self.every_s, earned_s)

    def run(self) -> None:
        (import_string(self.work) if isinstance(self.work, str) else self.work)()


CHORES = [
    Chore("leaderboard.ingest.kernel_sync.sync_catalogue", every_s=2, share_of_core=0.008),
    Chore("leaderboard.rankings.leaders.refresh_summaries", every_s=1),
    Chore("leaderboard.series.stretches.pack_history", every_s=1),
    Chore("leaderboard.alerts.analysis.analyse_changes", every_s=1, after_upload=True),
    Chore("leaderboard.alerts.webhooks.send_due", every_s=1, after_upload=True),
    Chore("leaderboard.jobs.attempts.expire_leases", every_s=1),
    Chore("leaderboard.jobs.dispatch.send_owed", every_s=1),
    Chore("leaderboard.jobs.workers.forget_old_workers", every_s=3600),
    Chore("leaderboard.jobs.results.forget_leftovers", every_s=3600),
]
# This one is due when the clock passes ZOO_NIGHTLY_AT.
NIGHTLY = Chore("leaderboard.jobs.nightly.queue_nightly", every_s=24 * 3600)


def chore(*, every_s: float, after_upload: bool = False) -> Callable[[Work], Work]:
    """For an app that a team has added: put a function of its chores.py on the list."""

    def register(work: Work) -> Work:
        CHORES.append(Chore(work, every_s, after_upload))
        return work

    return register


def run_chores(*, after_upload_only: bool = False) -> None:
    """Each chore once, here and now."""
    _import_added_chores()
    for each in CHORES:
        if each.after_upload or not after_upload_only:
            each.run()


def run_due_chores() -> None:
    """One that fails is logged, and does not stop the others."""
    _import_added_chores()
    for each in CHORES:
        if time.monotonic() >= each.due_at:
            started = time.thread_time()
            least_s = 0 if _attempt(each) else _PAUSE_AFTER_FAILURE_S
            each.due_at = time.monotonic() + max(each.rest_s(time.thread_time() - started), least_s)


def keep_running_chores(should_stop: Callable[[], bool]) -> None:
    night = next_night()
    while not should_stop():
        run_due_chores()
        if night and datetime.now(UTC) >= night:
            _attempt(NIGHTLY)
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
    return today if today > now else today + timedelta(seconds=NIGHTLY.every_s)


@cache
def _import_added_chores() -> None:
    autodiscover_modules("chores")


def _attempt(each: Chore) -> bool:
    try:
        close_old_connections()
        each.run()
    except Exception:
        _log.exception("The chore %s failed and will be tried again.", each.work)
        return False
    return True
