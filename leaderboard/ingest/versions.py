"""Each version's medians, kept up to date upload by upload.

A version holds the medians of its last few runs of each case, and the ids of those runs. So neither
an upload nor a ranking reads history. It does not depend on which cases are ranked.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, islice
from operator import attrgetter
from statistics import fmean
from typing import Any, NamedTuple

from django.db.models import QuerySet

from leaderboard.ingest.measurements import shorten
from leaderboard.models import Entry, Result, Submission, Version, key_of
from leaderboard.models.bulk import fetch
from leaderboard.models.submissions import ORDER
from leaderboard.models.versions import NEWEST_FIRST, RUNS_KEPT, CaseSummary, read_cells, source_key
from leaderboard.rankings.arithmetic import l2_bytes_of, median
from zoo.results import Status
from zoo.software import software_of

_BATCH = 20
_REPEATS_KEPT = 20
_SKIPPED = Status.SKIPPED.value
# The columns of a submission that its version depends on.
_FOLDED = (
    *("entry_id", "branch_key", "source_hash", "commit_id", "software_key", "ran_at"),
    *("placed_at", "dated_at", "device_facts", "is_copy", "accept", "build_ok", "accept_reason"),
    *("verified", "mismatch", "entry_file", "timed_by_worker"),
)

# An item of Board.repeats, from which a board learns what is a tie: when a version last ran; its
# entry's id and its two keys; and for each of its recent runs, the logarithm of that run's score
# over the mean one. The board keeps them, since repeated versions are mostly no longer shown.
_Repeat = list[Any]


class _Result(NamedTuple):
    submission_id: int
    status: str
    counts: bool
    held: bool
    synchronizes: bool
    reason: str
    case_id: int
    value: float | None
    noise: float | None
    bytes_per_s: float | None
    peak_bytes: float | None
    submission__library_only: bool | None


def version_key(submission: Submission) -> str:
    if submission.source_hash:
        return source_key(submission.source_hash)
    if submission.commit_id:
        return key_of("commit", submission.commit_id)
    return key_of("submission", str(submission.pk))


def software_key(environment: Mapping[str, str], problem_key: str = "") -> str:
    parts = [*chain.from_iterable(software_of(environment).items()), *filter(None, [problem_key])]
    return key_of(*parts) if parts else ""


def _identity(submission: Submission) -> dict[str, str]:
    """What tells its version from the entry's others."""
    software = submission.software_key
    software = key_of("timed by the worker", software) if submission.timed_by_worker else software
    return {
        "branch_key": submission.branch_key,
        "key": version_key(submission),
        # Or an account could move a verified time by uploading others for the same source.
        "software_key": key_of("verified", software) if submission.verified else software,
    }


def live_versions(run: Submission) -> list[Version]:
    """Those of its entry and branch."""
    return list(Version.objects.filter(entry=run.entry_id, branch_key=run.branch_key, live=True))


def add_submission(run: Submission) -> list[Version]:
    """After its results were stored. Returns what `live_versions` now would."""
    own, live = _identity(run), live_versions(run)
    found = [each for each in live if own.items() <= vars(each).items()]
    version, *_ = found or Version.objects.filter(entry=run.entry_id, **own) or [_new_version(run)]
    others = [each for each in live if each is not version]
    is_repeat, line_before = version.pk is not None, _line(version)
    repeats = _add_runs(version, [run])
    _mark_live([version, *others])
    version.save()
    if is_repeat and not version.branch_key:
        _replace_repeats(run.entry, repeats, version)
    if outdated := [other.pk for other in others if not other.live]:
        Version.objects.filter(pk__in=outdated).update(live=False)
    if is_repeat and _line(version) != line_before:
        # Those that it had outdated may be needed again.
        _mark_all_live(Version.objects.filter(entry=run.entry_id, branch_key=run.branch_key))
        return live_versions(run)
    return [each for each in (version, *others) if each.live]


def remove_submission(run: Submission) -> None:
    """After it was withdrawn. This reads only as far back as its version needs."""
    own = _identity(run)
    line = Version.objects.filter(entry=run.entry_id, branch_key=run.branch_key)
    if not (old := line.filter(**own).first()):
        # An upgrade has changed the run, and it has not been derived again yet.
        rebuild_entry(run.entry)
        return
    runs = run.entry.submissions.active().filter(
        branch_key=run.branch_key,
        source_hash=run.source_hash,
        placed_at__range=(old.first_placed_at, old.placed_at),
    )
    if not run.source_hash:
        runs = runs.filter(commit_id=run.commit_id) if run.commit_id else runs.none()
    newest_first = runs.only(*_FOLDED).in_order().reverse().iterator(_BATCH)
    others = (each for each in newest_first if _identity(each) == own)
    counted = set(run.results.filter(counts=True).values_list("case", flat=True))
    new, repeats = None, []
    while (not new or _lacks_runs(new, old, counted)) and (batch := list(islice(others, _BATCH))):
        new = new or _new_version(batch[0])
        repeats = _add_runs(new, batch)
    old.delete()
    if new:
        new.live, new.first_placed_at = False, old.first_placed_at
        new.save()
    if not run.branch_key:
        _replace_repeats(run.entry, repeats, old)
    if new and _line(new) != _line(old):
        _mark_all_live(line)
    elif old.live:
        _mark_live_in_place_of(old, line)


def _lacks_runs(new: Version, old: Version, counted: Collection[int]) -> bool:
    """Whether older runs may bear on `new`. It lacks a run of `old` that counted on those cases."""
    cells = read_cells(new.cells)
    for case, before in read_cells(old.cells).items():
        kept = before.run_count - (before.run_count < RUNS_KEPT and case in counted)
        cell = cells.get(case)
        if not cell or cell.run_count < kept or cell.status == Status.SKIPPED != before.status:
            return True
    return False


def _mark_live_in_place_of(old: Version, versions: QuerySet[Version]) -> None:
    """Newest first, until they have all that it had. Older ones then stay as they are."""
    coverage = _Coverage()
    for version in versions.order_by(*NEWEST_FIRST).iterator(_BATCH):
        if _line(version) == _line(old):
            if coverage.admit(version) and not version.live:
                versions.filter(pk=version.pk).update(live=True)
            if coverage.covers(old):
                return


def rebuild_entry(entry: Entry) -> None:
    """From its results."""
    versions = Version.objects.filter(entry=entry)
    groups: dict[tuple[str, ...], list[Submission]] = defaultdict(list)
    for submission in Submission.objects.active().filter(entry=entry).only(*_FOLDED):
        groups[tuple(_identity(submission).values())].append(submission)
    versions.delete()
    repeated = []
    for runs in groups.values():
        version = _new_version(runs[0])
        for start in range(0, len(runs), _BATCH):
            repeats = _add_runs(version, runs[start : start + _BATCH])
        version.save()
        repeated += [] if version.branch_key else repeats
    _replace_repeats(entry, repeated)
    _mark_all_live(versions)


def _mark_all_live(versions: QuerySet[Version]) -> None:
    coverages: dict[object, _Coverage] = defaultdict(_Coverage)
    newest_first = versions.order_by(*NEWEST_FIRST)
    found = newest_first.iterator(_BATCH)
    live = [v.pk for v in found if coverages[_line(v)].admit(v)]
    versions.filter(live=True).update(live=False)
    versions.filter(pk__in=live).update(live=True)


def _new_version(submission: Submission) -> Version:
    version = Version(entry_id=submission.entry_id, **_identity(submission))
    version.first_placed_at = submission.placed_at
    _describe(version, submission)
    return version


def _describe(version: Version, newest: Submission) -> None:
    version.submission_id, version.ran_at = newest.pk, newest.ran_at
    version.placed_at, version.dated_at = newest.placed_at, newest.dated_at
    version.peak_bytes_per_s = newest.device_facts.get("peak_bytes_per_s")
    version.l2_bytes = l2_bytes_of(newest.device_facts.get("properties", {})) or None
    version.mismatch, version.is_submitted = newest.mismatch, bool(newest.entry_file)
    version.timed_by_worker = newest.timed_by_worker
    version.is_copy, version.verified = newest.is_copy, newest.verified
    version.source_hash, version.commit_id = newest.source_hash, newest.commit_id
    version.refusal = "" if newest.accept and newest.build_ok else shorten(newest.accept_reason)


def _add_runs(version: Version, runs: Sequence[Submission]) -> list[_Repeat]:
    """In any order. Returns its item for the board, or none if no case has been run twice."""
    for run in runs:
        version.first_placed_at = min(version.first_placed_at, run.placed_at)
        if run.order > version.order:
            _describe(version, run)
    results = Result.objects.filter(submission__in=[*version.run_ids, *(run.pk for run in runs)])
    in_order = results.order_by(*(f"submission__{column}" for column in ORDER), "case")
    rows = list(map(_Result._make, fetch(in_order.values_list(*_Result._fields))))
    latest: dict[int, _Result] = {}
    counting = defaultdict(list)
    for row in rows:
        before = latest.get(row.case_id, row)
        # A skip is not a run, so it never displaces one.
        if row.status != _SKIPPED or before.status == _SKIPPED:
            latest[row.case_id] = row
        if row.counts:
            counting[row.case_id].append(row)
    recent = {case: counting[case][-RUNS_KEPT:] for case in latest}
    version.cells = [_summarise(latest[case], recent[case]) for case in sorted(latest)]
    version.run_ids = sorted({r.submission_id for r in chain(latest.values(), *recent.values())})
    shown = (row.submission__library_only for row in latest.values())
    version.library_only = set(shown) - {None} == {True}
    has_failed = any(row.status == Status.FAILED for row in latest.values())
    version.is_failed_try = version.is_submitted and has_failed
    offsets = _run_offsets(recent.values(), dict.fromkeys(row.submission_id for row in rows))
    name = [version.entry_id, version.key, version.software_key]
    return [[version.ran_at.timestamp(), name, offsets]] if offsets else []


def _summarise(latest: _Result, recent: Sequence[_Result]) -> CaseSummary:
    return CaseSummary(
        submission_id=latest.submission_id,
        status=Status(latest.status),
        counts=latest.counts,
        held=latest.held,
        synchronizes=latest.synchronizes,
        reason=latest.reason,
        case_id=latest.case_id,
        value=_median([row.value for row in recent]),
        noise=_median([row.noise for row in recent]),
        bytes_per_s=_median([row.bytes_per_s for row in recent]),
        run_count=len(recent),
        peak_bytes=_median([row.peak_bytes for row in recent]),
    )


def _median(figures: Iterable[float | None]) -> float | None:
    return median([figure for figure in figures if figure is not None and figure >= 0])


def _run_offsets(by_case: Iterable[Sequence[_Result]], ids_in_order: Iterable[int]) -> list[float]:
    by_run = defaultdict(list)
    for recent in by_case:
        logs = {row.submission_id: math.log(row.value) for row in recent if row.value}
        if len(logs) > 1:
            mean = fmean(logs.values())
            for run_id, log in logs.items():
                by_run[run_id].append(log - mean)
    return [fmean(by_run[run_id]) for run_id in ids_in_order if run_id in by_run][-RUNS_KEPT:]


def _replace_repeats(entry: Entry, new: Iterable[_Repeat], version: Version | None = None) -> None:
    """Those of one version, or else of all the entry's. The kernel is locked."""
    outdated = [entry.pk, version.key, version.software_key] if version else [entry.pk]
    board = entry.board
    kept = (item for item in board.repeats if item[1][: len(outdated)] != outdated)
    if (repeats := sorted([*kept, *new])[-_REPEATS_KEPT:]) != board.repeats:
        board.repeats = repeats
        board.save(update_fields=["repeats"])


class _Coverage:
    """Shown versions newest first, it admits those that some choice of cases could still need."""

    def __init__(self) -> None:
        self._ran: list[set[int]] = []
        self._good: list[set[int]] = []
        self._any_ran: set[int] = set()

    def covers(self, version: Version) -> bool:
        pairs = zip(_cases_of(version), (self._ran, self._good), strict=True)
        return all(any(own <= covered for covered in newer) for own, newer in pairs)

    def admit(self, version: Version) -> bool:
        ran, good = _cases_of(version)
        # The usual way to be needed, found without a look at each newer version.
        if not ran <= self._any_ran:
            self._any_ran |= ran
            self._ran.append(ran)
            self._good.append(good)
            return True
        is_needed = False
        for own, newer in ((ran, self._ran), (good, self._good)):
            if not any(own <= covered for covered in newer):
                newer.append(own)
                is_needed = True
        return is_needed


def _cases_of(version: Version) -> tuple[set[int], set[int]]:
    """Those that it ran, and those on which a run counts."""
    cells = [CaseSummary(*cell) for cell in version.cells]
    ran = {cell.case_id for cell in cells if cell.status != Status.SKIPPED}
    return ran, {cell.case_id for cell in cells if cell.run_count}


def _mark_live(versions: Iterable[Version]) -> None:
    coverages: dict[object, _Coverage] = defaultdict(_Coverage)
    for version in sorted(versions, key=attrgetter("order"), reverse=True):
        version.live = coverages[_line(version)].admit(version)


def _line(version: Version) -> object:
    """Only versions of one line outdate each other, as a board may leave the other lines out."""
    return version.branch_key, version.verified, bool(version.mismatch), version.is_failed_try
