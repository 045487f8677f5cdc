"""Storing an uploaded document: whole, once, and with its board up to date."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone
from isal import isal_zlib

from leaderboard.ingest import entries, order, problem_versions
from leaderboard.ingest.case_matching import known_cases, match_cases
from leaderboard.ingest.case_states import adopt, can_adopt
from leaderboard.ingest.kernel_folders import read_definition
from leaderboard.ingest.kernel_sync import define, lock_for_folder
from leaderboard.ingest.measurements import Measurement, measure, ranking_kind
from leaderboard.ingest.pairing import pair
from leaderboard.ingest.rebuild import rebuild_entries, take_if_free
from leaderboard.ingest.result_rows import ResultRow, derive_rows, insert_results, tally
from leaderboard.ingest.versions import add_submission, live_versions, software_key, version_key
from leaderboard.ingest.warnings import (
    adoption_notes,
    board_warnings,
    find_warnings,
    mismatch_warnings,
    name_warnings,
)
from leaderboard.models import Document, Kernel, Submission, Version, key_of
from leaderboard.models.bulk import insert_large
from leaderboard.models.overrides import NO_OVERRIDES, Overrides, apply_overrides, ignored_overrides
from leaderboard.models.submissions import file_key
from zoo import documents, results
from zoo.catalog import kernel_path
from zoo.compare.matching import MEASURED_ALONE
from zoo.errors import InputError, Problem
from zoo.submitted_code import SubmittedCode


@dataclass(frozen=True)
class Receipt:
    submission_id: int
    created: bool
    warnings: tuple[str, ...]
    on_default_branch: bool


@dataclass(frozen=True)
class _Upload:
    # The submission without its cases.
    head: results.RunResult
    measured: list[Measurement]
    digest: str
    # The digest that it would have if it gave its kernel another name.
    digest_as: Callable[[str], str]
    compressed: bytes
    overrides: Overrides
    warnings: list[str]
    verified: bool
    code: SubmittedCode | None


def ingest(
    body: bytes,
    account: User,
    overrides: Overrides = NO_OVERRIDES,
    adopt_cases: Callable[[Kernel], None] | None = None,
    *,
    verified: bool = False,
    code: SubmittedCode | None = None,
) -> Receipt:
    """Store a document, or give back the first copy of it. An error stores nothing.

    With `adopt_cases`, the run's cases become the ranked ones. It is called with the locked kernel
    first, and raises if the account may not do that. `code` is what a job has run to get it.
    """
    upload = _prepare(body, overrides, verified, code)
    del body  # up to 32 MiB that storing does not need
    name = upload.head.kernel_id
    path = kernel_path(name)
    definition = read_definition(path) if path else None
    if path and not definition:
        upload.warnings.append("The server cannot read this kernel's folder; its log says why.")
    with transaction.atomic():
        kernel = lock_for_folder(name) if definition else Kernel.objects.lock(name)
        if definition:
            define(kernel, definition)
        if not (repeat := _first_copy(upload, kernel, account)):
            take_if_free(kernel, account.pk)
        if adopt_cases:
            adopt_cases(kernel)
        problem = problem_versions.columns_of(kernel, upload.head)
        if repeat:
            receipt = _repeat(upload, repeat, bool(adopt_cases))
        else:
            receipt = _store(upload, kernel, account, problem, bool(adopt_cases))
    # These are not stored, as the next edit of the folder may make them untrue.
    passing = mismatch_warnings(kernel, upload.head, problem["mismatch"])
    return replace(receipt, warnings=(*passing, *receipt.warnings))


def _prepare(
    body: bytes, overrides: Overrides, verified: bool, code: SubmittedCode | None
) -> _Upload:
    """All that can be done before the lock is taken."""
    document, cases = documents.read_in_parts(body)
    measured: list[Measurement] = []
    digests: list[bytes] = []
    is_alone = False
    for case in cases:
        is_alone |= any(metric.name == MEASURED_ALONE for metric in case.metrics)
        measured.append(measure(case))
        digests.append(documents.case_digest(case))
    head = documents.from_document(apply_overrides(document, overrides))
    if head.device.kind == "emulated":
        message = "the emulated device checks correctness alone, so its results are not stored"
        raise InputError(Problem("device.kind", message))
    return _Upload(
        head=replace(head, turns_id=None) if is_alone else head,
        measured=measured,
        digest=documents.digest(head, digests),
        digest_as=lambda kernel: documents.digest(replace(head, kernel_id=kernel), digests),
        # zlib's format, three times as fast.
        compressed=isal_zlib.compress(body, level=2),
        overrides=overrides,
        warnings=list(ignored_overrides(document, overrides)),
        verified=verified,
        code=code,
    )


def _first_copy(upload: _Upload, kernel: Kernel, account: User) -> Submission | None:
    """It may have come under another of the kernel's names."""
    names = {kernel.name, *kernel.aliases.values_list("name", flat=True)} - {upload.head.kernel_id}
    own = Submission.objects.filter(account=account)
    renamed = (own.filter(kernel=kernel, digest=upload.digest_as(name)) for name in sorted(names))
    copies = (own.filter(digest=upload.digest), *renamed)
    return next((each.get() for each in copies if each.exists()), None)


def _repeat(upload: _Upload, stored: Submission, adopts: bool) -> Receipt:
    """Its warnings are found anew, as those of the first upload may no longer hold."""
    if stored.withdrawn_at:
        hidden = (
            "This document was uploaded before and withdrawn; it stays hidden. "
            "Reinstate it on its page to bring it back."
        )
        return Receipt(stored.pk, False, (hidden,), not stored.branch_key)
    kernel = stored.kernel
    head = entries.with_visible_names(upload.head, kernel, stored.account)
    warnings = [*upload.warnings, *name_warnings(upload.head, head)]
    if head.commit.time and not stored.commit_time:
        vars(stored).update(order.commit_columns(head.commit))
        stored.dated_at = order.date_of(stored, stored.received_at)
        stored.save()
        rebuild_entries({stored.entry_id, *order.place(stored)})
        warnings.append("It now has its commit's time, and stands at that place in the history.")
    warnings += _adopt(stored) if adopts else ()
    # The stored copy may list its cases in another order.
    measured = [measure(case) for case in stored.document.read().cases]
    known = {case.id: case for case in known_cases(kernel)}
    cases = [known[case_id] for case_id in stored.document.case_ids]
    peak = stored.device.admins_peak_bytes_per_s
    rows = derive_rows(kernel, head, peak, measured, cases, stored.mismatch)
    warnings += find_warnings(kernel, stored, measured, cases, rows)
    warnings += board_warnings(kernel, stored, live_versions(stored))
    return Receipt(stored.pk, False, tuple(warnings), not stored.branch_key)


def _adopt(submission: Submission) -> Iterator[str]:
    later = submission.kernel.submissions.active().filter(adopted_at__isnull=False, dirty=False)
    if submission.branch_key:
        yield "Its cases were not adopted, as a run on another branch changes no board."
    elif submission.commit_id and later.filter(placed_at__gt=submission.placed_at).exists():
        yield (
            "Its cases were not adopted, as those of a newer commit have been. "
            "To go back to them, adopt this run on the kernel's Settings page."
        )
    elif not can_adopt(submission):
        yield "Its cases were not adopted, as it has measured none."
    else:
        yield from adoption_notes(*adopt(submission))


def _is_copy(submission: Submission, rows: Sequence[ResultRow]) -> bool:
    """Whether another account has uploaded a run of this source with the same date and values."""
    alike = Version.objects.filter(key=version_key(submission)).values_list("entry")
    if set(alike) <= {(submission.entry_id,)}:
        return False
    twins = Submission.objects.filter(
        entry__in=alike, source_hash=submission.source_hash, ran_at=submission.ran_at
    ).exclude(account=submission.account_id)
    own = {(row.case_id, row.value) for row in rows}
    return any(own <= set(twin.results.values_list("case", "value")) for twin in twins.only("pk"))


def _store(
    upload: _Upload, kernel: Kernel, account: User, problem: dict[str, str], adopts: bool
) -> Receipt:
    head, measured = entries.with_visible_names(upload.head, kernel, account), upload.measured
    device = entries.file_device(head)
    entry = entries.file_entry(kernel, device, head.timing, account, head.implementation.name)
    cases = match_cases(kernel, measured)
    peak = device.admins_peak_bytes_per_s
    rows = derive_rows(kernel, head, peak, measured, cases, problem["mismatch"])
    submission = Submission(
        account=account,
        digest=upload.digest,
        kernel=kernel,
        device=device,
        entry=entry,
        ran_at=head.ran_at,
        runner_id=head.runner_id,
        source_hash=head.implementation.source_hash or "",
        **order.commit_columns(head.commit),
        commit_url=head.commit.url or "",
        commit_base=head.commit.base or "",
        branch=head.commit.branch or "",
        branch_key=kernel.branch_key_of(head.commit.branch),
        dirty=bool(head.commit.dirty),
        accept=head.accept,
        build_ok=head.build_ok,
        accept_reason=head.accept_reason,
        environment=dict(head.environment),
        software_key=software_key(head.environment, problem["problem_key"]),
        **problem,
        turns_key=key_of(head.turns_id) if head.turns_id else "",
        cannot_tell=next((item.cannot_tell for item in measured if item.cannot_tell), ""),
        device_facts=entries.device_facts(head),
        file_key=file_key(head),
        verified=upload.verified,
        timed_by_worker=any(item.timed_by_worker for item in measured),
        library_only=head.library.only if head.library else None,
        library_operations=list(head.library.operations) if head.library else [],
        entry_file=upload.code.entry if upload.code else "",
        **tally(rows),
    )
    submission.dated_at = submission.placed_at = order.date_of(submission, timezone.now())
    submission.is_copy = bool(submission.source_hash) and _is_copy(submission, rows)
    submission.save()
    if not kernel.settled_by_id and ranking_kind(measured):
        kernel.settled_by = submission
        kernel.save(update_fields=["settled_by"])
    insert_results(submission.pk, rows)
    moved = order.place(submission)
    is_on_board = not submission.branch_key
    live = add_submission(submission)
    is_newest = all(version.order <= submission.order for version in live)
    last_run_at = submission.dated_at if is_newest and is_on_board else None
    entries.mark_changed(entry, listed=entry.listed or is_on_board, last_run_at=last_run_at)
    if last_run_at:
        entries.move_default_board(kernel, entry)
    rebuild_entries(moved)
    warnings = [*upload.warnings, *name_warnings(upload.head, head)]
    if adopts:
        warnings += _adopt(submission)
        states = {case.id: case for case in known_cases(kernel)}
        cases = [states[case.id] for case in cases]
    warnings += find_warnings(kernel, submission, measured, cases, rows)
    warnings += board_warnings(kernel, submission, live_versions(submission) if moved else live)
    document = Document(
        submission=submission,
        query=upload.overrides.given(),
        case_ids=[case.id for case in cases],
        warnings=warnings,
        compressed=upload.compressed,
        submitted_files=upload.code.source if upload.code else {},
    )
    insert_large(document)
    pair(kernel, submission)
    return Receipt(submission.pk, True, tuple(warnings), not submission.branch_key)
