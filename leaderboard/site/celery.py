"""The server's Celery application: `celery -A leaderboard.site.celery worker --beat`."""

from leaderboard.scheduler.tasks import app, beat_schedule

__all__ = ["app"]

app.conf.beat_schedule.update(beat_schedule())
