"""The JSON that the queue's routes take and give."""

from typing import Any

from rest_framework import serializers

from leaderboard.jobs.models import Job, JobState
from leaderboard.jobs.queueing import MAX_DEVICE_LENGTH, address
from leaderboard.web.api import MAX_ID, PageQuery, names, number, optional, text
from zoo import fleet

_MAX_COUNT = 10**9


def _count(help_text: str | None = None) -> serializers.IntegerField:
    return serializers.IntegerField(
        min_value=0, max_value=_MAX_COUNT, default=0, help_text=help_text
    )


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
    source = serializers.DictField(  # type: ignore[assignment]
        child=text(),
        default=None,
        help_text="Submitted code: file name to text, 1 MiB in all.",
    )
    entry = text("The file of `source` to run. A lone file needs none.", default="")
    name = text("Of its entry on the board. Default: the file's.", default="")
    check = serializers.BooleanField(
        default=False, help_text="Only check the smoke cases. It reaches no board."
    )
    timed = serializers.BooleanField(
        default=False, help_text="With `check`: run and time the cases of a ranked run."
    )


class JobSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    url = serializers.SerializerMethodField(help_text="Its page.")
    kernel = text()
    device = text()
    implementations = names("Empty for all.")
    preset = text()
    stale = serializers.BooleanField()
    entry = text("Of submitted code; else empty.")
    name = text("Of submitted code; else empty.")
    check = serializers.BooleanField(source="is_check")
    timed = serializers.BooleanField(source="is_timed_check", help_text="Of a check.")
    account = serializers.CharField(help_text="Who queued it.")
    state = serializers.ChoiceField(JobState.values)
    place = serializers.SerializerMethodField(help_text="While it waits: 1 for the next to run.")
    attempts = serializers.IntegerField()
    worker = serializers.CharField(allow_null=True, help_text="Of the newest attempt.")
    cases_done = serializers.IntegerField()
    cases_total = serializers.IntegerField()
    created_at = serializers.DateTimeField()
    started_at = serializers.DateTimeField(allow_null=True)
    finished_at = serializers.DateTimeField(allow_null=True)
    summary = text("How it ended.")
    submission_ids = serializers.ListField(child=serializers.IntegerField())
    verified = serializers.BooleanField(help_text="A trusted worker stands behind its times.")
    doubt = text("Why submitted code is not verified.", source="placement.doubt", default="")
    rank = serializers.IntegerField(
        source="placement.rank", allow_null=True, help_text="Of submitted code, when the job ended."
    )
    ranked_count = serializers.IntegerField(source="placement.ranked_count", allow_null=True)
    dtype = text(
        "If it skips other dtypes, the one that the rank is on.",
        source="placement.dtype",
        allow_null=True,
    )
    score = number("As on the board.", source="placement.score")
    leader = text(source="placement.leader", allow_null=True)
    gap = number("Its score over the leader's.", source="placement.gap")
    speedup = number("Over the baseline, as the board had it.", source="placement.speedup")
    board_url = serializers.SerializerMethodField()

    def get_place(self, job: Job) -> int | None:
        place: int | None = self.context["places"].get(job.pk)
        return place

    def get_board_url(self, job: Job) -> str | None:
        return f"{self.context['origin']}{job.placement['board']}" if job.placement else None

    def get_url(self, job: Job) -> str:
        return f"{self.context['origin']}{address(job.pk)}"


class JobCaseSerializer(serializers.Serializer[Any]):
    case = text()
    implementation = text()
    status = text("passed, not_accepted, failed, unchecked or skipped.")
    reason = text()
    error = text("The compiler's log, or the first wrong element.", allow_null=True)
    time_s = number("Null in a check that is not timed.")
    worker_time_s = number("By the worker's own clock, if that confirmed it.", default=None)
    timed_by_worker = serializers.BooleanField(
        default=False, help_text="The code's own time was too far below that, so this is stored."
    )
    library_only = serializers.BooleanField(default=False, help_text="PyTorch does all its work.")
    estimate = serializers.DictField(
        default=None,
        allow_null=True,
        help_text="From `count` samples: the log of its time over the baseline's is `shift`, "
        "less `below` or plus `above` at most.",
    )
    noise = number("As a ratio.", default=None)
    peak_bytes = number(default=None)
    calls = serializers.IntegerField(default=None, allow_null=True, help_text="As in its file.")
    baseline_time_s = number()
    baseline_noise = number(default=None)
    leader_time_s = number()


class ClaimedJobSerializer(JobSerializer):
    source = serializers.DictField(child=text())  # type: ignore[assignment]


class JobWithLogSerializer(JobSerializer):
    cases = JobCaseSerializer(many=True, help_text="Once it has ended.")
    files = serializers.SerializerMethodField(
        help_text="The names of submitted code's files. Its submission has their text."
    )
    log = text("Its last 65,536 characters.")

    def get_files(self, job: Job) -> list[str]:
        return list(job.source)


class QueuedSerializer(serializers.Serializer[Any]):
    jobs = JobSerializer(many=True, help_text="One for each device model.")
    warnings = names()


class JobPageSerializer(serializers.Serializer[Any]):
    next = serializers.URLField(allow_null=True)
    results = JobSerializer(many=True)
    warnings = names("Says so if the broker's address is malformed.")


class WorkerSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = text()
    account = serializers.CharField()
    device = text()
    kind = text()
    kernels = serializers.DictField(child=names(), help_text="Kernel to its implementations.")
    seen_at = serializers.DateTimeField()
    online = serializers.BooleanField(source="is_online")
    accepts_code = serializers.BooleanField()
    sandbox_fault = text("Why it takes no code, though it was asked to.")
    clock_fault = text("Why it cannot confirm the times of submitted code.")


class AnnouncementSerializer(serializers.Serializer[Any]):
    name = _label("Of one device of one host.")
    device = _label("Its model.")
    kind = serializers.ChoiceField(["cpu", "cuda"])
    kernels = serializers.DictField(
        child=serializers.ListField(child=_label()),
        help_text="Kernel to its implementations.",
    )
    stopped = serializers.BooleanField(default=False)
    accepts_code = serializers.BooleanField(default=False, help_text="Needs a trusted token.")
    sandbox_fault = text(max_length=fleet.MAX_LINE_LENGTH, default="")
    clock_fault = text(
        "Why it cannot confirm the times of submitted code; empty if it can.",
        max_length=fleet.MAX_LINE_LENGTH,
        default="",
    )


class WelcomeSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    lease_s = serializers.IntegerField(help_text="How long the worker may be silent.")
    trusted = serializers.BooleanField()
    has_broker = serializers.BooleanField(help_text="If not, keep asking `POST jobs/claim/`.")


class ClaimSerializer(serializers.Serializer[Any]):
    worker = serializers.IntegerField(
        min_value=1, max_value=MAX_ID, help_text="As `POST workers/` answered."
    )
    claim = serializers.CharField(max_length=64, help_text="Random, and new for each attempt.")


class ClaimQuery(serializers.Serializer[Any]):
    claim = serializers.CharField(max_length=64)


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
    doubt = text(
        "Why the times are not to be verified.", max_length=fleet.MAX_LINE_LENGTH, default=""
    )
