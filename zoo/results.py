"""A submission as typed values. zoo.documents reads and writes it as JSON."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from enum import StrEnum
from typing import Literal

from zoo.metrics import NOISE, PEAK_BYTES, Metric, Quantity, find_rate, find_time_s
from zoo.stats import relative_noise
from zoo.units import Hint

Scalar = str | int | float | bool
Correctness = Literal["passed", "failed", "skipped"]
DeviceKind = Literal["cpu", "cuda", "emulated"]

UNSPECIFIED_TIMING = "unspecified"
# For a device or an architecture that an imported file does not name.
UNKNOWN = "unknown"
OWN_RUNNER_ID = "kernel-zoo"
# The `accept_reason` of a right answer to a problem that would pass wrong ones too.
CANNOT_TELL = "the problem cannot tell right from wrong"
LIBRARY_ONLY = "Library only: PyTorch does all of its work."
MAX_OPERATIONS = 200


class Status(StrEnum):
    """What a case's `correctness` and `accept` mean together."""

    PASSED = "passed"
    NOT_ACCEPTED = "not_accepted"  # right, but its runner does not stand behind the time
    FAILED = "failed"
    UNCHECKED = "unchecked"  # timed, but never compared with a reference
    SKIPPED = "skipped"


@dataclass(frozen=True, kw_only=True, slots=True)
class CaseResult:
    id: str
    correctness: Correctness
    accept: bool
    accept_reason: str
    metrics: tuple[Metric, ...]
    error: str | None = None
    max_abs_err: float | None = None
    max_rel_err: float | None = None
    samples: tuple[float, ...] = ()
    label: str | None = None
    axes: Mapping[str, Scalar] = field(default_factory=dict)
    fingerprint: str | None = None

    @property
    def status(self) -> Status:
        if self.correctness == "failed":
            return Status.FAILED
        if self.correctness == "passed":
            return Status.PASSED if self.accept else Status.NOT_ACCEPTED
        return Status.UNCHECKED if self.accept else Status.SKIPPED

    @property
    def time_s(self) -> float | None:
        """The central time from the metrics, else the samples' median. It may be zero."""
        time_s = find_time_s(self.metrics)
        return statistics.median_low(self.samples) if time_s is None and self.samples else time_s

    @property
    def rate(self) -> Quantity | None:
        return find_rate(self.metrics)

    @property
    def peak_bytes(self) -> float | None:
        return next((m.value for m in self.metrics if m.name == PEAK_BYTES and m.value >= 0), None)

    @property
    def noise(self) -> float | None:
        """The relative spread of single calls, or None where it is unknown."""
        for metric in self.metrics:
            if metric.name == NOISE and metric.hint is Hint.PERCENTAGE and metric.value >= 0:
                return metric.value
        return relative_noise(self.samples)


@dataclass(frozen=True)
class Implementation:
    name: str
    source_hash: str | None = None
    source: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class DeviceModel:
    name: str
    kind: DeviceKind | None = None
    peak_bytes_per_s: float | None = None
    peak_flops_per_s: float | None = None
    properties: Mapping[str, Scalar] = field(default_factory=dict)


@dataclass(frozen=True)
class Commit:
    id: str | None = None
    branch: str | None = None
    url: str | None = None
    dirty: bool | None = None
    base: str | None = None
    # The rest follows from the id. The time is the committer's date, as in ISO 8601.
    time: str | None = field(default=None, compare=False)
    subject: str | None = field(default=None, compare=False)
    author: str | None = field(default=None, compare=False)
    # How many of its ancestors have the same time, as after a rebase.
    sequence: int | None = field(default=None, compare=False)


COMMIT_DETAILS = tuple(each.name for each in fields(Commit) if not each.compare)


@dataclass(frozen=True)
class LibraryUse:
    """What the calls of PyTorch code ran, over all the cases that it passed."""

    # Such as aten::topk, sorted.
    operations: tuple[str, ...] = ()
    # They account for every output, so no kernel of its own did any of the work.
    only: bool = False


@dataclass(frozen=True)
class Imported:
    format: str
    sha256: str
    dated: bool


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """One implementation on one device, once."""

    kernel_id: str
    ran_at: datetime
    runner_id: str
    arch: str
    implementation: Implementation
    device: DeviceModel
    cases: tuple[CaseResult, ...]
    accept: bool = True
    accept_reason: str = "ok"
    build_ok: bool = True
    commit: Commit = Commit()
    timing: str = UNSPECIFIED_TIMING
    environment: Mapping[str, str] = field(default_factory=dict)
    turns_id: str | None = None
    # What it was checked against. See KernelFolder.problem_hash.
    problem_hash: str | None = None
    library: LibraryUse | None = None
    imported: Imported | None = None
    schema_version: str = "1"
