"""What a format's reader gives back, and how it becomes a submission."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from zoo.errors import excerpt
from zoo.importers.columns import ColumnReading
from zoo.importers.names import slug
from zoo.importers.rows import UNCHECKED, Row, fold
from zoo.importers.source import OptionWarning, Warn
from zoo.results import Commit, DeviceModel, Implementation, Imported, RunResult

UNKNOWN = "unknown"


@dataclass(frozen=True, kw_only=True)
class ToolRun:
    """One implementation on one device. What the file does not say stays None."""

    tool: str
    rows: Iterable[Row]
    kernel: str | None = None
    implementation: str | None = None
    device: DeviceModel = field(default=DeviceModel(UNKNOWN))
    arch: str = UNKNOWN
    date: str | None = None
    date_is_utc: bool = False
    commit: Commit = field(default=Commit())
    environment: Mapping[str, str] = field(default_factory=dict)
    # Why the run is accepted, if the tool checks results.
    accept_reason: str = UNCHECKED
    # The run's own text, in a file that grows, so that a run is the same in every later copy.
    text: str | None = None
    # How the columns were read, where the format does not fix that.
    columns: Sequence[ColumnReading] = ()

    def submission(self, stem: str, format: str, sha256: str, warn: Warn) -> RunResult:
        ran_at = self._ran_at(warn)
        return RunResult(
            kernel_id=slug(self.kernel or "") or slug(stem) or self.tool,
            implementation=Implementation(self.implementation or stem or self.tool),
            device=self.device,
            arch=self.arch,
            runner_id=self.tool,
            # Each tool times in its own way, so their figures do not share a board.
            timing=self.tool,
            ran_at=ran_at or datetime.now(UTC),
            commit=self.commit,
            environment=self.environment,
            accept_reason=self.accept_reason,
            imported=Imported(format, sha256, dated=ran_at is not None),
            cases=fold(self.rows, warn),
        )

    def _ran_at(self, warn: Warn) -> datetime | None:
        if not self.date:
            return None
        try:
            time = datetime.fromisoformat(re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", self.date))
            if time.tzinfo:
                return time.astimezone(UTC)
        except (ValueError, OverflowError):
            cause = (
                f'the date "{excerpt(self.date)}" is ambiguous or unreadable, so the time of the '
                "import stands in"
            )
            warn(OptionWarning.about("ran_at", "to set it", cause))
            return None
        if not self.date_is_utc:
            cause = "the file's date has no time zone and was read as UTC"
            warn(OptionWarning.about("ran_at", "to set it", cause))
        return time.replace(tzinfo=UTC)
