"""What owners and admins may change. None of it alters a result."""

from collections.abc import Collection

from django.contrib.auth.models import AnonymousUser, User
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from django.utils import timezone

from leaderboard import background
from leaderboard.ingest import filing
from leaderboard.ingest.again import file_again
from leaderboard.ingest.case_matching import set_state
from leaderboard.locks import lock_kernel, mark_boards_changed
from leaderboard.models import Case, CaseState, Device, Kernel, Submission
from leaderboard.rankings.standings import rebuild_entry
from leaderboard.stretches import discard_from
from zoo.errors import InputError


def find_visible(
    among: QuerySet[Submission], submission_id: int, user: User | AnonymousUser
) -> Submission:
    """A withdrawn one is hidden from all but its account and the moderators."""
    found = among.filter(pk=submission_id).first()
    if found is None:
        raise Http404(f"There is no submission {submission_id}.")
    if found.withdrawn_at and not may_withdraw(user, found):
        raise Http404(f"Submission {submission_id} was withdrawn.")
    return found


def may_withdraw(user: User | AnonymousUser, submission: Submission) -> bool:
    """Also whether the user may still see it once it is withdrawn."""
    return user.pk == submission.account_id or user.has_perm("leaderboard.change_submission")


def withdraw(submission: Submission, by: User, reason: str = "") -> None:
    """Hide a submission and recompute its board. It is kept, and can be reinstated."""
    _set_withdrawal(
        submission, withdrawn_at=timezone.now(), withdrawn_by=by, withdrawn_reason=reason
    )


def reinstate(submission: Submission) -> None:
    _set_withdrawal(submission, withdrawn_at=None, withdrawn_by=None, withdrawn_reason="")


@transaction.atomic
def _set_withdrawal(submission: Submission, **columns: object) -> None:
    lock_kernel(submission.kernel.name)
    to_change = Submission.objects.filter(
        pk=submission.pk, withdrawn_at__isnull=columns["withdrawn_at"] is not None
    )
    is_changed = to_change.update(**columns)
    submission.refresh_from_db()
    if is_changed:
        is_listed = rebuild_entry(submission.entry, only_version_of=submission)
        filing.mark_changed(submission.entry, listed=is_listed)
        if not submission.branch_key:
            discard_from(submission.entry.board_id, submission.pk)
        transaction.on_commit(background.after_upload)


def may_promote(user: User | AnonymousUser, kernel: Kernel) -> bool:
    is_owner = user.is_authenticated and user.pk == kernel.owner_id
    return is_owner or user.has_perm("leaderboard.change_case")


@transaction.atomic
def promote(kernel: Kernel, case_ids: Collection[int] | None = None) -> list[Case]:
    """Make waiting cases count, and retire those that they replace. Returns the promoted.

    With no ids, all that wait; on a defined kernel, all that its case file holds.
    """
    kernel = lock_kernel(kernel.name)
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
    mark_boards_changed(kernel)
    return sorted(promoted.values(), key=lambda case: case.position)


@transaction.atomic
def set_aside(kernel: Kernel, case_ids: Collection[int], state: CaseState) -> None:
    """Retire cases, or make them wait again. Their history stays."""
    set_state(list(case_ids), state)
    mark_boards_changed(lock_kernel(kernel.name))


@transaction.atomic
def set_alias(device: Device, target: Device | None) -> None:
    """Rank a device's results, old and new, on another's boards; None undoes that."""
    target = target and (target.alias_of or target)
    if target == device:
        raise InputError("a device cannot be an alias of itself or of one of its own aliases")
    # All of them, as an upload under way may be a kernel's first on this device.
    kernels = [lock_kernel(kernel.name) for kernel in Kernel.objects.order_by("pk")]
    moving = [device.pk, *device.aliases.values_list("pk", flat=True)] if target else [device.pk]
    Device.objects.filter(pk__in=moving).update(alias_of=target)
    device.alias_of = target
    for kernel in kernels:
        if kernel.submissions.filter(device__in=moving).exists():
            file_again(kernel)


@transaction.atomic
def set_default_branch(kernel: Kernel, branch: str) -> None:
    kernel = lock_kernel(kernel.name)
    kernel.default_branch = branch
    kernel.save(update_fields=["default_branch"])
    file_again(kernel)
