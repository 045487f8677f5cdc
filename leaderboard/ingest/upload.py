"""Storing an uploaded document: whole, once, and with its board up to date."""

from dataclasses import dataclass
from pathlib import Path

from django.contrib.auth.models import User
from django.db import transaction
from isal import isal_zlib

from leaderboard.ingest import entries
from leaderboard.ingest.case_matching import match_cases
from leaderboard.ingest.kernel_folders import read_definition
from leaderboard.ingest.kernel_sync import define
from leaderboard.ingest.measurements import Measurement, measure
from leaderboard.ingest.result_rows import derive_rows, insert_results, tally
from leaderboard.ingest.versions import add_submission, software_key
from leaderboard.ingest.warnings import find_warnings
from leaderboard.models import Document, Kernel, Submission
from leaderboard.models.bulk import insert_large
from leaderboard.models.overrides import NO_OVERRIDES, Overrides, apply_overrides, ignored_overrides
from leaderboard.scheduler import wakeup
from zoo import documents, results
from zoo.catalog import kernel_paths
from zoo.errors import InputError, Problem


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
    compressed: bytes
    overrides: Overrides
    warnings: list[str]


def ingest(body: bytes, account: User, overrides: Overrides = NO_OVERRIDES) -> Receipt:
    """Store a document, or give back the first copy of it. InputError stores nothing."""
    upload = _prepare(body, overrides)
    del body  # up to 32 MiB that storing does not need
    name = upload.head.kernel_id
    path: Path | None = kernel_paths().get(name)
    definition = read_definition(path) if path else None
    if path and not definition:
        upload.warnings.append("The server cannot read this kernel's folder; its log says why.")
    with transaction.atomic():
        kernel = Kernel.objects.lock(name, owner_if_new=account)
        if definition:
            define(kernel, definition)
        return _find_repeat(upload, account) or _store(upload, kernel, account)


def _prepare(body: bytes, overrides: Overrides) -> _Upload:
    """All that can be done before the lock is taken."""
    document, cases = documents.read_in_parts(body)
    measured: list[Measurement] = []
    digests: list[bytes] = []
    for case in cases:
        measured.append(measure(case))
        digests.append(documents.case_digest(case))
    head = documents.from_document(apply_overrides(document, overrides))
    if head.device.kind == "emulated":
        message = "the emulated device checks correctness alone, so its results are not stored"
        raise InputError(Problem("device.kind", message))
    return _Upload(
        head=head,
        measured=measured,
        digest=documents.digest(head, digests),
        # zlib's format, three times as fast.
        compressed=isal_zlib.compress(body, level=2),
        overrides=overrides,
        warnings=list(ignored_overrides(document, overrides)),
    )


def _find_repeat(upload: _Upload, account: User) -> Receipt | None:
    same = Submission.objects.filter(account=account, digest=upload.digest)
    for pk, branch_key, withdrawn_at in same.values_list("pk", "branch_key", "withdrawn_at"):
        warnings = Document.objects.values_list("warnings", flat=True).get(pk=pk)
        if withdrawn_at:
            warnings.append("This document was uploaded before and withdrawn; it stays hidden.")
        return Receipt(pk, False, tuple(warnings), not branch_key)
    return None


def _store(upload: _Upload, kernel: Kernel, account: User) -> Receipt:
    head, measured = upload.head, upload.measured
    device = entries.file_device(head)
    entry = entries.file_entry(kernel, device, head.timing, account, head.implementation.name)
    cases = match_cases(kernel, measured)
    rows = derive_rows(kernel, head, entries.peak_bytes_per_s(device), measured, cases)
    submission = Submission.objects.create(
        account=account,
        digest=upload.digest,
        kernel=kernel,
        device=device,
        entry=entry,
        ran_at=head.ran_at,
        runner_id=head.runner_id,
        source_hash=head.implementation.source_hash or "",
        commit_id=head.commit.id or "",
        commit_url=head.commit.url or "",
        commit_base=head.commit.base or "",
        branch=head.commit.branch or "",
        branch_key=kernel.branch_key_of(head.commit.branch),
        dirty=bool(head.commit.dirty),
        accept=head.accept,
        build_ok=head.build_ok,
        accept_reason=head.accept_reason,
        environment=dict(head.environment),
        software_key=software_key(head.environment),
        **tally(rows),
    )
    warnings = [*upload.warnings, *find_warnings(kernel, submission, measured, cases, rows)]
    document = Document(
        submission=submission,
        query=upload.overrides.given(),
        case_ids=[case.id for case in cases],
        warnings=warnings,
        compressed=upload.compressed,
    )
    insert_large(document)
    insert_results(submission.pk, rows)
    add_submission(submission, rows)
    entries.mark_changed(entry, listed=entry.listed or not submission.branch_key)
    transaction.on_commit(wakeup.after_upload)
    return Receipt(submission.pk, True, tuple(warnings), not submission.branch_key)
