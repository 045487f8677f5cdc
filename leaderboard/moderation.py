"""What owners and admins may change. None of it alters a result."""

from collections.abc import Collection

from django.contrib.auth.models import AnonymousUser, User
from django.db import transaction
from django.utils import timezone

from leaderboard.ingest import entries
from leaderboard.ingest.case_matching import set_state
from leaderboard.ingest.rebuild import file_again
from leaderboard.ingest.versions import rebuild_entry
from leaderboard.models import Board, Case, CaseState, Device, Kernel, Submission
from leaderboard.models.submissions import MODERATOR_PERMISSION
from leaderboard.scheduler import wakeup
from leaderboard.series.stretches import discard_from
from zoo.errors import InputError


def may_withdraw(user: User | AnonymousUser, submission: Submission) -> bool:
    return user.pk == submission.account_id or user.has_perm(MODERATOR_PERMISSION)


def withdraw(submission: Submission, by: User, reason: str = "") -> None:
    """Hide a submission and recompute its board. It is kept, and can be reinstated."""
    _set_withdrawal(
        submission, withdrawn_at=timezone.now(), withdrawn_by=by, withdrawn_reason=reason
    )


def reinstate(submission: Submission) -> None:
    _set_withdrawal(submission, withdrawn_at=None, withdrawn_by=None, withdrawn_reason="")


@transaction.atomic
def _set_withdrawal(submission: Submission, **columns: object) -> None:
    Kernel.objects.lock(submission.kernel.name)
    to_change = Submission.objects.filter(
        pk=submission.pk, withdrawn_at__isnull=columns["withdrawn_at"] is not None
    )
    is_changed = to_change.update(**columns)
    submission.refresh_from_db()
    if is_changed:
        is_listed = rebuild_entry(submission.entry, only_version_of=submission)
        entries.mark_changed(submission.entry, listed=is_listed)
        if not submission.branch_key:
            discard_from(submission.entry.board_id, submission.pk)
        transaction.on_commit(wakeup.after_upload)


def may_promote(user: User | AnonymousUser, kernel: Kernel) -> bool:
    is_owner = user.is_authenticated and user.pk == kernel.owner_id
    return is_owner or user.has_perm("leaderboard.change_case")


@transaction.atomic
def promote(kernel: Kernel, case_ids: Collection[int] | None = None) -> list[Case]:
    """Make waiting cases count, and retire those that they replace. Returns the promoted.

    With no ids, all that wait; on a defined kernel, all that its case file holds.
    """
    kernel = Kernel.objects.lock(kernel.name)
    waiting = kernel.cases.filter(state=CaseState.WAITING).order_by("in_catalogue", "pk")
    if case_ids is None:
        wanted = [case for case in waiting if case.in_catalogue or not kernel.defined]
    else:
        ids = set(case_ids)
        wanted = [case for case in waiting if case.pk in ids]
    # Of several edits of one case, the catalogue's or else the newest.
    promoted = {case.name: case for case in wanted}
    ranked = kernel.cases.filter(state=CaseState.RANKED).values_list("pk", "name")
    replaced = [pk for pk, name in ranked if name in promoted]
    set_state([*replaced, *(case.pk for case in wanted)], CaseState.RETIRED)
    set_state([case.pk for case in promoted.values()], CaseState.RANKED)
    if not kernel.cases.filter(state=CaseState.WAITING, in_catalogue=True).exists():
        kernel.cases.filter(leaving=True).update(state=CaseState.RETIRED, leaving=False)
    Board.objects.mark_changed(kernel)
    return sorted(promoted.values(), key=lambda case: case.position)


@transaction.atomic
def set_aside(kernel: Kernel, case_ids: Collection[int], state: CaseState) -> None:
    """Retire cases, or make them wait again. Their history stays."""
    set_state(list(case_ids), state)
    Board.objects.mark_changed(Kernel.objects.lock(kernel.name))


@transaction.atomic
def set_alias(device: Device, target: Device | None) -> None:
    """Rank a device's results, old and new, on another's boards; None undoes that."""
    target = target and (target.alias_of or target)
    if target == device:
        raise InputError("a device cannot be an alias of itself or of one of its own aliases")
    # All of them, as an upload under way may be a kernel's first on this device.
    kernels = [Kernel.objects.lock(kernel.name) for kernel in Kernel.objects.order_by("pk")]
    moving = [device.pk, *device.aliases.values_list("pk", flat=True)] if target else [device.pk]
    Device.objects.filter(pk__in=moving).update(alias_of=target)
    device.alias_of = target
    for kernel in kernels:
        if kernel.submissions.filter(device__in=moving).exists():
            file_again(kernel)


@transaction.atomic
def set_default_branch(kernel: Kernel, branch: str) -> None:
    kernel = Kernel.objects.lock(kernel.name)
    kernel.default_branch = branch
    kernel.save(update_fields=["default_branch"])
    file_again(kernel)
