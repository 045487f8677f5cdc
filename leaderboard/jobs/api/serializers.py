"""The JSON that the queue's routes take and give."""

from typing import Any

from rest_framework import serializers

from leaderboard.jobs.models import Job, JobState
from leaderboard.jobs.queueing import MAX_DEVICE_LENGTH, address
from leaderboard.web.api_fields import names, optional, text
from leaderboard.web.pagination import MAX_ID, PageQuery
from zoo import fleet

_MAX_COUNT = 10**9


def _count(help_text: str | None = None) -> serializers.IntegerField:
    return serializers.IntegerField(
        min_value=0, max_value=_MAX_COUNT, default=0, help_text=help_text
    )


def _id(help_text: str | None = None) -> serializers.IntegerField:
    return serializers.IntegerField(min_value=1, max_value=MAX_ID, help_text=help_text)


def _one_line(given: str) -> None:
    if not given.isprintable():
        raise serializers.ValidationError("must be one line of printable text")


def _label(help_text: str | None = None) -> serializers.CharField:
    return serializers.CharField(
        max_length=MAX_DEVICE_LENGTH, validators=[_one_line], help_text=help_text
    )


class JobQuery(PageQuery):
    kernel = optional()
    device = optional()
    state = serializers.ChoiceField(JobState.values, required=False)


class OrderSerializer(serializers.Serializer[Any]):
    kernel = serializers.CharField()
    device = text("A model, `cpu` or `cuda`. Default: each model that has a worker.", default="")
    implementations = names("Default: all that the worker has.", default=list, max_length=200)
    preset = text("Only the cases in this preset.", default="")
    stale = serializers.BooleanField(default=False, help_text="Run only what the board lacks.")


class JobSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    url = serializers.SerializerMethodField(help_text="Its page.")
    kernel = text()
    device = text()
    implementations = names("Empty for all.")
    preset = text()
    stale = serializers.BooleanField()
    account = serializers.CharField(help_text="Who queued it.")
    state = serializers.ChoiceField(JobState.values)
    attempts = serializers.IntegerField()
    worker = serializers.CharField(allow_null=True, help_text="Of the newest attempt.")
    cases_done = serializers.IntegerField()
    cases_total = serializers.IntegerField()
    created_at = serializers.DateTimeField()
    started_at = serializers.DateTimeField(allow_null=True)
    finished_at = serializers.DateTimeField(allow_null=True)
    summary = text("How it ended.")
    submission_ids = serializers.ListField(child=serializers.IntegerField())

    def get_url(self, job: Job) -> str:
        return f"{self.context['origin']}{address(job.pk)}"


class JobWithLogSerializer(JobSerializer):
    log = text("Its last 65,536 characters.")


class QueuedSerializer(serializers.Serializer[Any]):
    jobs = JobSerializer(many=True, help_text="One for each device model.")
    warnings = names()


class JobPageSerializer(serializers.Serializer[Any]):
    next = serializers.URLField(allow_null=True)
    results = JobSerializer(many=True)
    warnings = names("Says what to set if there is no broker.")


class WorkerSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = text()
    account = serializers.CharField()
    device = text()
    kind = text()
    kernels = serializers.DictField(child=names(), help_text="Kernel to its implementations.")
    seen_at = serializers.DateTimeField()
    online = serializers.BooleanField(source="is_online")


class AnnouncementSerializer(serializers.Serializer[Any]):
    name = _label("Of one device of one host.")
    device = _label("Its model.")
    kind = serializers.ChoiceField(["cpu", "cuda"])
    kernels = serializers.DictField(
        child=serializers.ListField(child=_label()),
        help_text="Kernel to its implementations.",
    )
    stopped = serializers.BooleanField(default=False)


class WelcomeSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    lease_s = serializers.IntegerField(help_text="How long the worker may be silent.")


class ClaimSerializer(serializers.Serializer[Any]):
    worker = _id("As `POST workers/` answered.")
    claim = serializers.CharField(max_length=64, help_text="Random, and new for each attempt.")


class ReportSerializer(serializers.Serializer[Any]):
    claim = serializers.CharField(max_length=64)
    cases_done = _count()
    cases_total = _count()
    first_line = _count("How many of the attempt's lines came before these.")
    lines = serializers.ListField(
        child=text(max_length=fleet.MAX_LINE_LENGTH),
        max_length=fleet.MAX_LINES_A_REPORT,
        default=list,
    )


class EndingSerializer(ReportSerializer):
    ending = serializers.ChoiceField([ending.value for ending in fleet.Ending])
    summary = text(max_length=fleet.MAX_LINE_LENGTH, default="")
    submission_ids = serializers.ListField(child=_id(), max_length=1000, default=list)
