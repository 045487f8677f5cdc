"""For deleting old rows. Jobs are queued and cancelled on their own page."""

from django.contrib import admin
from django.http import HttpRequest

from leaderboard.jobs.models import Job, Worker


class _Listing(admin.ModelAdmin):  # type: ignore[type-arg]
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False


@admin.register(Job)
class JobAdmin(_Listing):
    list_display = ["id", "kernel", "device", "state", "account", "created_at"]
    list_filter = ["state"]
    # The rest is on the job's page, for those who may see it.
    fields = ["kernel", "device", "state", "account", "created_at"]


@admin.register(Worker)
class WorkerAdmin(_Listing):
    list_display = ["name", "device", "account", "seen_at"]
