import json
import re
import zlib
from dataclasses import replace
from datetime import datetime
from typing import Any, Self

from django.conf import settings
from django.contrib.auth.models import AnonymousUser, User
from django.db import models
from django.db.models import OuterRef, Q
from django.http import Http404
from django.utils import timezone

from leaderboard.models.boards import Device, Entry
from leaderboard.models.fields import KEY_LENGTH, JsonText, key_of
from leaderboard.models.kernels import Case, Kernel, Mismatch
from leaderboard.models.overrides import Overrides, apply_overrides
from zoo import documents, results
from zoo.errors import first_line
from zoo.results import Status
from zoo.text import decode

# Whoever has it may withdraw any submission, and see those that are withdrawn.
MODERATOR_PERMISSION = "leaderboard.change_submission"
ORDER = ("placed_at", "dated_at", "pk")

_SHORTEST_COMMIT_ID = 7
_ABBREVIABLE = re.compile(r"[0-9a-fA-F]{7,64}")


def commit_key(commit_id: str) -> str:
    """The same for an id and its abbreviations."""
    is_abbreviable = _ABBREVIABLE.fullmatch(commit_id)
    return commit_id and key_of(commit_id[:_SHORTEST_COMMIT_ID] if is_abbreviable else commit_id)


def file_key(run: results.RunResult) -> str:
    """The same for the runs of one imported file, and empty for a run that was not imported."""
    if not (imported := run.imported):
        return ""
    if imported.format == "github-action-benchmark":
        # That file grows, so each of its runs has a hash of its own.
        return key_of(imported.format, run.kernel_id)
    # The runs of a file with no date share that of their import, which tells two imports apart.
    return key_of(imported.sha256, "" if imported.dated else run.ran_at.isoformat())


class SubmissionQuerySet(models.QuerySet["Submission"]):
    def visible_to(self, user: User | AnonymousUser) -> Self:
        """A withdrawn one is hidden from all but its account and the moderators."""
        if user.has_perm(MODERATOR_PERMISSION):
            return self
        return self.filter(Q(withdrawn_at=None) | Q(account=user.pk))

    def find(self, submission_id: int, user: User | AnonymousUser) -> "Submission":
        if found := self.visible_to(user).filter(pk=submission_id).first():
            return found
        if self.filter(pk=submission_id).exists():
            raise Http404(f"Submission {submission_id} was withdrawn.")
        raise Http404(f"There is no submission {submission_id}.")

    def active(self) -> Self:
        return self.filter(withdrawn_at=None)

    def with_names(self) -> Self:
        return self.select_related("kernel", "account", "entry__board__device")

    def in_order(self) -> Self:
        """Oldest first, in the one order of boards, charts and alerts."""
        return self.order_by(*ORDER)

    def before(self, run: "Submission") -> Self:
        placed_at, dated_at, pk = run.order
        same_place = Q(dated_at__lt=dated_at) | Q(dated_at=dated_at, pk__lt=pk)
        return self.filter(Q(placed_at__lt=placed_at) | same_place, placed_at__lte=placed_at)

    def of_commit(self, commit_id: str) -> Self:
        """Either side may hold the id abbreviated."""
        same = Q(commit_id=commit_id)
        if _ABBREVIABLE.fullmatch(commit_id):
            lengths = range(_SHORTEST_COMMIT_ID, len(commit_id))
            same |= Q(commit_id__startswith=commit_id)
            same |= Q(commit_id__in=[commit_id[:length] for length in lengths])
        return self.filter(same, commit_key=commit_key(commit_id))

    def before_outer(self) -> Self:
        """For a subquery: the default branch's earlier runs of the outer entry and problem."""
        placed_at, dated_at = OuterRef("placed_at"), OuterRef("dated_at")
        same_place = Q(dated_at__lt=dated_at) | Q(dated_at=dated_at, pk__lt=OuterRef("pk"))
        own = self.active().filter(
            entry=OuterRef("entry"), branch_key="", problem_key=OuterRef("problem_key")
        )
        return own.filter(Q(placed_at__lt=placed_at) | same_place, placed_at__lte=placed_at)

    def watched(self) -> Self:
        """The runs that alerts go by: committed code on the default branch."""
        return self.filter(branch_key="", dirty=False, withdrawn_at=None)


class Submission(models.Model):
    """What lists show of one result document."""

    account = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, related_name="submissions", db_index=False
    )
    digest = models.CharField(max_length=64, editable=False)
    kernel = models.ForeignKey(Kernel, models.PROTECT, related_name="submissions", db_index=False)
    # As the document names it. The entry's board has the device that this may be an alias of.
    device = models.ForeignKey(Device, models.PROTECT, related_name="submissions")
    entry = models.ForeignKey(Entry, models.PROTECT, related_name="submissions", db_index=False)
    received_at = models.DateTimeField(auto_now_add=True)
    ran_at = models.DateTimeField()
    # Runs are in the order of these two. Derived: see ingest.order.
    placed_at = models.DateTimeField(default=timezone.now, editable=False)
    dated_at = models.DateTimeField(default=timezone.now, editable=False)
    runner_id = models.TextField()
    source_hash = models.TextField(blank=True)
    commit_id = models.TextField(blank=True)
    commit_key = models.CharField(max_length=KEY_LENGTH, blank=True, editable=False)
    # A microsecond is added for each ancestor that has the same time.
    commit_time = models.DateTimeField(null=True, blank=True)
    commit_subject = models.TextField(blank=True)
    commit_author = models.TextField(blank=True)
    commit_url = models.TextField(blank=True)
    commit_base = models.TextField(blank=True)
    branch = models.TextField(blank=True)
    # Empty on the kernel's default branch.
    branch_key = models.CharField(max_length=KEY_LENGTH, blank=True, editable=False)
    dirty = models.BooleanField(default=False)
    accept = models.BooleanField()
    build_ok = models.BooleanField()
    accept_reason = models.TextField()
    environment = JsonText(default=dict, blank=True)
    # What it was checked against. Empty for an outside runner's.
    problem_hash = models.CharField(max_length=64, blank=True, editable=False)
    # The same, but empty if the kernel accepts it. Only runs with one key can be compared.
    problem_key = models.CharField(max_length=64, blank=True, editable=False)
    mismatch = models.CharField(max_length=8, choices=Mismatch, blank=True, editable=False)
    # Why its runner found that the problem cannot tell right from wrong.
    cannot_tell = models.TextField(blank=True, editable=False)
    # Stands for the library and driver versions in the environment, and for the problem's key.
    software_key = models.CharField(max_length=KEY_LENGTH, blank=True, editable=False)
    # Stands for its `turns_id`. Empty if any case was measured alone.
    turns_key = models.CharField(max_length=KEY_LENGTH, blank=True, editable=False, db_index=True)
    # What the document says of its device, by the names of Device's fields.
    device_facts = JsonText(default=dict, editable=False)
    file_key = models.CharField(max_length=KEY_LENGTH, blank=True, editable=False)
    # Another account had uploaded this very run, so it reproduces nothing.
    is_copy = models.BooleanField(default=False)
    # A trusted worker measured it and, if it is submitted code, confirmed its times.
    verified = models.BooleanField(default=False, editable=False)
    # Of submitted code: the file that was run.
    entry_file = models.TextField(blank=True, editable=False)
    # A migration sets this where a rule has changed, and its rows are then derived again.
    is_outdated = models.BooleanField(default=False, editable=False)
    # Some of its times are the worker's, which are of other inputs and colder caches. So it is
    # pooled and compared with no run that has only its own.
    timed_by_worker = models.BooleanField(default=False, editable=False)
    # See LibraryUse. Null where no call was recorded.
    library_only = models.BooleanField(null=True, editable=False)
    library_operations = JsonText(default=list, editable=False)
    # When its cases were last made the kernel's ranked ones.
    adopted_at = models.DateTimeField(null=True, blank=True)
    case_count = models.PositiveIntegerField(default=0)
    passed_count = models.PositiveIntegerField(default=0)
    not_accepted_count = models.PositiveIntegerField(default=0)
    failed_count = models.PositiveIntegerField(default=0)
    unchecked_count = models.PositiveIntegerField(default=0)
    skipped_count = models.PositiveIntegerField(default=0)
    held_count = models.PositiveIntegerField(default=0)
    withdrawn_at = models.DateTimeField(null=True, blank=True)
    withdrawn_by = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
    )
    withdrawn_reason = models.TextField(blank=True)

    objects = SubmissionQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["account", "digest"], name="submission_once")
        ]
        indexes = [
            models.Index(fields=["entry", "branch_key", "placed_at"], name="submission_series"),
            models.Index(fields=["commit_key", "kernel"], name="submission_of_commit"),
            models.Index(fields=["kernel", "id"], name="submission_of_kernel"),
            models.Index(fields=["file_key"], name="submission_of_file"),
            models.Index(
                fields=["kernel"], condition=~Q(cannot_tell=""), name="submission_cannot_tell"
            ),
            models.Index(
                fields=["kernel"], condition=Q(is_outdated=True), name="submission_outdated"
            ),
        ]

    def __str__(self) -> str:
        return f"submission {self.pk}"

    @property
    def order(self) -> tuple[datetime, datetime, int]:
        return self.placed_at, self.dated_at, self.pk


class DocumentManager(models.Manager["Document"]):
    def read(self, submission_id: int) -> results.RunResult:
        return self.get(pk=submission_id).read()


class Document(models.Model):
    """An upload as it came, with all else that is needed to store it again."""

    submission = models.OneToOneField(Submission, models.CASCADE, primary_key=True)
    query = JsonText(default=dict)
    # The case that each of its cases was taken for: one without a fingerprint takes that day's.
    case_ids = JsonText(default=list)
    warnings = JsonText(default=list)
    compressed = models.BinaryField()
    # Of submitted code: its job's files, which are what ran, whatever the upload lists.
    submitted_files = JsonText(default=dict)
    # A metric with a name like "ms", which the first release took for the time. It stays that.
    time_metric = models.TextField(blank=True)

    objects = DocumentManager()

    def __str__(self) -> str:
        return f"document {self.pk}"

    def text(self) -> str:
        return decode(zlib.decompress(self.compressed))

    def without_code(self) -> dict[str, Any]:
        """For those who may read results alone: no source, and no log below an error."""
        content: dict[str, Any] = json.loads(self.text())
        content.get("implementation", {}).pop("source", None)
        for case in content["cases"]:
            if case.get("error"):
                case["error"] = first_line(case["error"])
        return content

    def read(self, *, with_code: bool = True) -> results.RunResult:
        """With what the upload's query supplied, and every file that was submitted."""
        content = json.loads(self.text()) if with_code else self.without_code()
        run = self._parse(apply_overrides(content, Overrides(**self.query)))
        if not with_code:
            return run
        # The submitted ones come first, and keep their own text.
        files = {**self.submitted_files, **run.implementation.source, **self.submitted_files}
        return replace(run, implementation=replace(run.implementation, source=files))

    def read_case(self, case_id: int) -> results.CaseResult:
        """Several times as quick as reading them all."""
        content = json.loads(self.text())
        content["cases"] = [content["cases"][self.case_ids.index(case_id)]]
        return self._parse(content).cases[0]

    def _parse(self, content: documents.Document) -> results.RunResult:
        def timed(case: results.CaseResult) -> results.CaseResult:
            names = {self.time_metric: f"time_{self.time_metric}"} if case.time_s is None else {}
            metrics = (m._replace(name=names.get(m.name, m.name)) for m in case.metrics)
            return replace(case, metrics=tuple(metrics))

        run = documents.from_document(content)
        return replace(run, cases=tuple(map(timed, run.cases))) if self.time_metric else run


class Result(models.Model):
    """One case of one submission. Derived from the document."""

    # One index, which uploads only append to. A series is read through its submissions.
    submission = models.ForeignKey(
        Submission, models.CASCADE, related_name="results", db_index=False
    )
    case = models.ForeignKey(Case, models.PROTECT, related_name="+", db_index=False)
    status = models.CharField(max_length=12, choices=[(s.value, s.value) for s in Status])
    # Whether it can earn a rank; if not, `reason` says why.
    counts = models.BooleanField()
    held = models.BooleanField()
    synchronizes = models.BooleanField()
    # The time or the rate, as the kernel ranks.
    value = models.FloatField(null=True)
    time_s = models.FloatField(null=True)
    bytes_per_s = models.FloatField(null=True)
    flops_per_s = models.FloatField(null=True)
    peak_bytes = models.FloatField(null=True)
    noise = models.FloatField(null=True)
    sample_count = models.PositiveIntegerField(null=True)
    max_abs_err = models.FloatField(null=True)
    max_rel_err = models.FloatField(null=True)
    reason = models.TextField(blank=True)
    # Of the samples; leaderboard.series.quantiles reads them.
    quantiles = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["submission", "case"], name="result_once")]

    def __str__(self) -> str:
        return f"case {self.case_id} of submission {self.submission_id}"


class RunValues(models.Model):
    """A submission's values that count, in one row. Derived: see series.scores.

    A board's page scores its whole history. Reading 3,000 runs of 30 cases took 60 ms from these
    rows and 180 ms from their results.
    """

    submission = models.OneToOneField(
        Submission, models.CASCADE, primary_key=True, related_name="run_values"
    )
    packed = models.BinaryField()

    class Meta:
        verbose_name_plural = "run values"

    def __str__(self) -> str:
        return f"values of submission {self.pk}"


class Pairing(models.Model):
    """What a run's samples show beside those of its baseline. Derived: see ingest.pairing."""

    submission = models.OneToOneField(Submission, models.CASCADE, primary_key=True)
    baseline = models.ForeignKey(Submission, models.CASCADE, related_name="+")
    # Five doubles a case: its id, a zoo.stats.ties.Gain, and the baseline's noise.
    packed = models.BinaryField()

    def __str__(self) -> str:
        return f"pairing of submission {self.pk}"
