"""What a user may say about a file, the same on the command line, over REST and in the browser."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from zoo.errors import InputError, Problem, excerpt, refuse
from zoo.results import Commit, RunResult

_KERNEL_PART = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]+")

Warn = Callable[[str], None]


class OptionWarning(str):
    """A warning about one option. Its text names the flag, and a form names its field instead."""

    field: str
    cause: str
    effect: str

    @classmethod
    def about(cls, field: str, effect: str, cause: str = "") -> "OptionWarning":
        """With a cause, it advises the option: "CAUSE; pass --field EFFECT"."""
        flag = f"--{field.replace('_', '-')}"
        warning = cls(f"{cause}; pass {flag} {effect}" if cause else f"{flag} {effect}")
        warning.field, warning.cause, warning.effect = field, cause, effect
        return warning


class Role(StrEnum):
    KERNEL = "kernel"
    IMPLEMENTATION = "implementation"
    DEVICE = "device"
    COMMIT = "commit"
    AXIS = "axis"
    TIME = "time"
    RATE = "rate"
    UNIT = "unit"
    STATUS = "status"
    COUNT = "sample count"
    METRIC = "metric"
    IGNORE = "ignore"


CHOOSABLE = (
    *(Role.TIME, Role.RATE, Role.IMPLEMENTATION, Role.DEVICE),
    *(Role.STATUS, Role.AXIS, Role.IGNORE),
)


HELP = {
    "columns": "the roles of a table's columns, such as time=elapsed:us,implementation=backend; "
    f"the roles are {', '.join(CHOOSABLE)}",
    "kernel": "the kernel's id (default: the program or project in the file, else the file's stem)",
    "implementation": "the implementation's name (default: the file's own, else its stem)",
    "device": "the device's model (default: the file's own, else unknown)",
    "implementation_from": "benchmark, or an axis or column, whose values are the implementations",
    "kernel_from": "benchmark, or an axis or column, whose values are the kernels",
    "metric": "the unit of a table whose header has none, such as GB/s, TFLOPS or ms",
    "commit": "the commit that was measured (default: the file's own)",
    "commit_time": "that commit's date, which puts a run of an old commit in its place",
    "branch": "the branch; runs off the default branch move no board",
    "timing": "the timing method; only runs with the same one rank together (default: the tool)",
    "ran_at": "when the run took place, as 2026-01-31T12:00:00Z (default: the file's own, or now)",
}


@dataclass(frozen=True)
class ColumnReading:
    """How one column was read, for the user to check."""

    header: str
    # Such as "axis" or "time in ms".
    role: str
    example: str


def parse_roles(flag: str) -> list[tuple[Role, str]]:
    """Each role with the text after its "=". A header may hold commas, so only a role ends it."""
    roles = []
    for item in re.split(r",(?=\s*[A-Za-z]+\s*=)", flag):
        role, _, header = (part.strip() for part in item.partition("="))
        if role.lower() not in CHOOSABLE or not header:
            message = f'"{excerpt(item)}" is not ROLE=HEADER; the roles are {", ".join(CHOOSABLE)}'
            raise InputError(Problem("columns", message))
        roles.append((Role(role.lower()), header))
    return roles


def in_doubt(cause: str, *ways_out: tuple[str, str]) -> InputError:
    """A refusal that gives each flag that would settle the doubt, with what that flag means."""
    advice = ", or ".join(f"pass {flag} {meaning}".strip() for flag, meaning in ways_out)
    return InputError(f"{cause}; {advice}")


def role_for(role: Role, header: str, unit: str | None = None) -> str:
    return f"{role}={excerpt(header)}:{unit}" if unit else f"{role}={excerpt(header)}"


def flag_of(roles: Iterable[str]) -> str:
    """Ready for a shell, unless a header holds a quote."""
    value = ",".join(roles)
    return f"--columns {value}" if re.fullmatch(r"[\w=,:./-]+", value) else f"--columns '{value}'"


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each value that is given replaces what the file says."""

    kernel: str | None = None
    implementation: str | None = None
    device: str | None = None
    metric: str | None = None
    commit: str | None = None
    branch: str | None = None
    timing: str | None = None
    ran_at: datetime | None = None
    commit_time: datetime | None = None
    implementation_from: str | None = None
    kernel_from: str | None = None
    columns: str | None = None

    @classmethod
    def parse(
        cls, *, ran_at: str | None = None, commit_time: str | None = None, **texts: str | None
    ) -> "Options":
        """From what a user typed. Each problem's path is the name of its option."""
        given = {name: text.strip() for name, text in texts.items() if text and text.strip()}
        options = cls(
            ran_at=_parse_time("ran_at", ran_at) if ran_at else None,
            commit_time=_parse_time("commit_time", commit_time) if commit_time else None,
            **given,
        )
        refuse(options._problems())
        return options

    def apply(
        self, submissions: Sequence[RunResult], warn: Warn, *, nest_kernels: bool = False
    ) -> Iterator[RunResult]:
        """One name never stands for several of a file's devices or implementations.

        With `nest_kernels` it does not stand for its kernels either: they become KERNEL/own.
        """
        device = self.device
        if device and len(devices := {s.device.name for s in submissions}) > 1:
            names = excerpt(", ".join(sorted(devices)))
            effect = f"was not used: the file holds several devices ({names})"
            warn(OptionWarning.about("device", effect))
            device = None
        several = len({s.implementation.name for s in submissions}) > 1
        for run in submissions:
            name = _renamed(run.implementation.name, self.implementation, nests=several)
            imported = run.imported
            yield replace(
                run,
                kernel_id=_renamed(run.kernel_id, self.kernel, nests=nest_kernels),
                implementation=replace(run.implementation, name=name),
                device=replace(run.device, name=device or run.device.name),
                commit=self._commit(run.commit),
                timing=self.timing or run.timing,
                ran_at=self.ran_at or run.ran_at,
                imported=replace(imported, dated=True) if imported and self.ran_at else imported,
            )

    def _commit(self, commit: Commit) -> Commit:
        if self.commit and self.commit != commit.id:
            commit = Commit(self.commit, commit.branch, dirty=commit.dirty, base=commit.base)
        if self.commit_time:
            commit = replace(commit, time=self.commit_time.isoformat(), sequence=None)
        return replace(commit, branch=self.branch or commit.branch)

    def _problems(self) -> Iterator[Problem]:
        for name, value in asdict(self).items():
            if isinstance(value, str) and re.search("[\x00\ud800-\udfff]", value):
                yield Problem(name, "holds a NUL character or bytes that are not text")
        if self.kernel and not all(map(_KERNEL_PART.fullmatch, self.kernel.split("/"))):
            yield Problem(
                "kernel",
                f'"{excerpt(self.kernel)}" is not a kernel id: use letters, digits, ".", "_" and '
                '"-", with "/" between parts',
            )
        try:
            if self.columns:
                parse_roles(self.columns)
        except InputError as error:
            yield from error.problems
        if self.ran_at and self.ran_at > datetime.now(UTC) + timedelta(days=1):
            yield Problem("ran_at", "is more than a day ahead")


def _renamed(own: str, given: str | None, *, nests: bool) -> str:
    return f"{given}/{own}" if given and nests else given or own


def _parse_time(name: str, text: str) -> datetime:
    # An unescaped + in a query string arrives as a space.
    plain = re.sub(r"(?<=:\d\d) (?=\d\d:?\d\d$)", "+", text.strip().upper())
    try:
        time = datetime.fromisoformat(plain)
        # Not the local zone: the same flags must mean the same on every machine.
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        message = f'"{excerpt(text)}" is not a time; write it as 2026-01-31T12:00:00Z'
        raise InputError(Problem(name, message)) from None
