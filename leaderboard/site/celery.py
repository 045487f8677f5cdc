"""The server's Celery application: `celery -A leaderboard.site.celery worker`."""

import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "leaderboard.site.settings")

app = Celery("kernel-zoo")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
