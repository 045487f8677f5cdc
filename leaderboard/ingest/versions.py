"""Each version's standing, kept up to date upload by upload.

A standing holds a version's last few runs of each case, so neither an upload nor a ranking
reads history. It does not depend on which cases are ranked.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import attrgetter

from django.db.models import QuerySet

from leaderboard.ingest import recent_runs, repeats
from leaderboard.ingest.measurements import shorten
from leaderboard.ingest.result_rows import ResultRow
from leaderboard.models import Entry, Result, Submission, Version, key_of
from leaderboard.models.versions import (
    NEWEST_FIRST,
    CaseSummary,
    has_failed,
    read_cells,
    source_key,
)
from leaderboard.rankings.arithmetic import l2_bytes_of
from zoo.results import Status
from zoo.software import software_of

_BATCH = 20
# The columns of a submission that its version depends on.
_FOLDED = (
    *("entry_id", "branch_key", "source_hash", "commit_id", "software_key", "ran_at"),
    *("placed_at", "dated_at", "device_facts", "is_copy", "accept", "build_ok", "accept_reason"),
    *("verified", "mismatch", "entry_file", "timed_by_worker"),
)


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


def add_submission(submission: Submission, rows: Sequence[ResultRow]) -> bool:
    """Returns whether it is the newest of its entry and branch."""
    own = _identity(submission)
    line = Version.objects.filter(entry=submission.entry_id, branch_key=submission.branch_key)
    version = next(iter(line.filter(**own)), None) or _new_version(submission)
    line_before = _line(version)
    _fold(version, [(submission, rows)])
    others = list(line.filter(live=True).exclude(**own).defer("recent"))
    _mark_live([version, *others])
    is_repeat = version.pk is not None
    version.save()
    if is_repeat and not version.branch_key:
        repeated = repeats.of_version(version)
        repeats.update(submission.entry, repeated, version.key, version.software_key)
    if outdated := [other.pk for other in others if not other.live]:
        Version.objects.filter(pk__in=outdated).update(live=False)
    if is_repeat and _line(version) != line_before:
        # Those that it had outdated may be needed again.
        _mark_all_live(line)
    return all(each.order <= submission.order for each in (version, *others))


def follow_withdrawal(run: Submission) -> None:
    """After it was withdrawn or reinstated. This reads only as far back as the version needs."""
    if not run.withdrawn_at:
        add_submission(*next(_with_results([run])))
        return
    own = _identity(run)
    line = Version.objects.filter(entry=run.entry_id, branch_key=run.branch_key)
    if not (old := line.filter(**own).first()):
        # An upgrade has changed the run, and it has not been derived again yet.
        rebuild_entry(run.entry)
        return
    runs = run.entry.submissions.active().filter(branch_key=run.branch_key).only(*_FOLDED)
    if run.source_hash or run.commit_id:
        alike = {
            "source_hash": run.source_hash,
            **({} if run.source_hash else {"commit_id": run.commit_id}),
        }
        runs = runs.filter(**alike).in_order().reverse()
    else:
        runs = runs.none()
    new, others = None, (each for each in runs.iterator(_BATCH) if _identity(each) == own)
    while (not new or _lacks_runs(new, old, run)) and (batch := list(islice(others, _BATCH))):
        new = new or _new_version(batch[0])
        _fold(new, _with_results(batch))
    old.delete()
    if new:
        new.live = False
        new.save()
    if not run.branch_key:
        repeats.update(run.entry, repeats.of_version(new) if new else [], old.key, old.software_key)
    if new and _line(new) != _line(old):
        _mark_all_live(line)
    elif old.live:
        _mark_live_in_place_of(old, line)


def _lacks_runs(new: Version, old: Version, withdrawn: Submission) -> bool:
    """Whether runs older than those in `new` may bear on it, to judge by what `old` held."""
    cells, recent = read_cells(new.cells), recent_runs.read_recent(old.recent)
    for case, before in read_cells(old.cells).items():
        kept = before.run_count
        if kept < recent_runs.RUNS_KEPT:
            kept -= any(good.submission_id == withdrawn.pk for good in recent[case].good)
        cell = cells.get(case)
        if not cell or cell.run_count < kept or cell.status == Status.SKIPPED != before.status:
            return True
    return False


def _mark_live_in_place_of(old: Version, versions: QuerySet[Version]) -> None:
    """Newest first, until they have all that it had. Older ones then stay as they are."""
    coverage = _Coverage()
    for version in versions.defer("recent").order_by(*NEWEST_FIRST).iterator(_BATCH):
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
    for submissions in groups.values():
        version = _new_version(submissions[0])
        _fold(version, _with_results(submissions))
        version.save()
        if len(submissions) > 1 and not version.branch_key:
            repeated += repeats.of_version(version)
    repeats.update(entry, repeated)
    _mark_all_live(versions)


def _with_results(
    submissions: Sequence[Submission],
) -> Iterator[tuple[Submission, Sequence[ResultRow]]]:
    for start in range(0, len(submissions), _BATCH):
        batch = submissions[start : start + _BATCH]
        rows = defaultdict(list)
        results = Result.objects.filter(submission__in=batch)
        for submission_id, *row in results.values_list("submission_id", *ResultRow._fields):
            rows[submission_id].append(ResultRow._make(row))
        yield from ((submission, rows[submission.pk]) for submission in batch)


def _mark_all_live(versions: QuerySet[Version]) -> None:
    coverages: dict[object, _Coverage] = defaultdict(_Coverage)
    newest_first = versions.defer("recent").order_by(*NEWEST_FIRST)
    found = newest_first.iterator(_BATCH)
    live = [v.pk for v in found if coverages[_line(v)].admit(v)]
    versions.filter(live=True).update(live=False)
    versions.filter(pk__in=live).update(live=True)


def _new_version(submission: Submission) -> Version:
    version = Version(entry_id=submission.entry_id, **_identity(submission))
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


def _fold(version: Version, runs: Iterable[tuple[Submission, Sequence[ResultRow]]]) -> None:
    """The order in which submissions are folded in makes no difference."""
    cells, recent = read_cells(version.cells), recent_runs.read_recent(version.recent)
    for submission, rows in runs:
        if submission.order > version.order:
            _describe(version, submission)
        when = (submission.placed_at.timestamp(), submission.dated_at.timestamp())
        for row in rows:
            case = row.case_id
            cells[case], recent[case] = recent_runs.add_run(
                cells.get(case), recent.get(case), when, submission.pk, row
            )
    version.cells, version.recent = list(cells.values()), list(recent.values())
    version.is_failed_try = version.is_submitted and has_failed(cells)
    version.stamp = uuid.uuid4().hex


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
    cells = list(map(CaseSummary._make, version.cells))
    ran = {cell.case_id for cell in cells if cell.status != Status.SKIPPED}
    return ran, {cell.case_id for cell in cells if cell.run_count}


def _mark_live(versions: Iterable[Version]) -> None:
    coverages: dict[object, _Coverage] = defaultdict(_Coverage)
    for version in sorted(versions, key=attrgetter("order"), reverse=True):
        version.live = coverages[_line(version)].admit(version)


def _line(version: Version) -> object:
    """Only versions of one line outdate each other, as a board may leave the other lines out."""
    return version.branch_key, version.verified, bool(version.mismatch), version.is_failed_try
