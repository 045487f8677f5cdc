"""Telling the server's Celery worker, if there is a broker, that an upload has left work."""

import logging
import threading
import time
from functools import cache

from django.conf import settings

from zoo.fleet import hide_secrets

_log = logging.getLogger(__name__)


def after_upload() -> None:
    """Returns at once: a thread talks to the broker, which may be down or slow."""
    if settings.CELERY_BROKER_URL:
        _sender().set()


@cache
def _sender() -> threading.Event:
    wanted = threading.Event()
    threading.Thread(target=_keep_sending, args=[wanted], name="chores", daemon=True).start()
    return wanted


def _keep_sending(wanted: threading.Event) -> None:
    # Only a process that sends has to load Celery.
    from leaderboard.scheduler.tasks import run_upload_chores

    while wanted.wait():
        wanted.clear()
        try:
            run_upload_chores.apply_async(retry=False)
        except Exception as error:
            cause = hide_secrets(str(error))
            _log.warning("The broker cannot be reached; `serve` or beat will catch up: %s", cause)
            time.sleep(5.0)
        # One task covers all the uploads that came meanwhile.
        time.sleep(0.25)
