"""What owners and admins may change. None of it alters a result."""

from collections.abc import Collection, Sequence

from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import Http404
from django.utils import timezone

from leaderboard.ingest import case_states, entries, order
from leaderboard.ingest.case_states import choose_state
from leaderboard.ingest.kernel_folders import has_reference
from leaderboard.ingest.kernel_sync import retire_leaving
from leaderboard.ingest.rebuild import (
    derive_results,
    derive_some,
    file_again,
    rebuild_entries,
    settle_kernel,
    take_if_free,
)
from leaderboard.ingest.versions import add_submission, remove_submission
from leaderboard.models import Board, Case, CaseState, Device, Kernel, Submission
from leaderboard.models.submissions import MODERATOR_PERMISSION
from zoo.errors import InputError

MAX_REASON_LENGTH = 500


def may_withdraw(user: User | AnonymousUser, submission: Submission) -> bool:
    return user.pk == submission.account_id or user.has_perm(MODERATOR_PERMISSION)


def find_changeable(submission_id: int, user: User, *, to_reinstate: bool = False) -> Submission:
    """Raises unless the user may withdraw it, or reinstate it."""
    submission = Submission.objects.filter(pk=submission_id).first()
    if submission is None:
        raise Http404(f"There is no submission {submission_id}.")
    if not may_withdraw(user, submission):
        raise PermissionDenied("Only its uploader or an admin can change a submission.")
    is_anothers_doing = submission.withdrawn_at and submission.withdrawn_by_id != user.pk
    if to_reinstate and is_anothers_doing and not user.has_perm(MODERATOR_PERMISSION):
        raise PermissionDenied("An admin withdrew this submission, so only an admin can undo that.")
    return submission


def runs_of_file(submission: Submission) -> QuerySet[Submission]:
    """It, and what its account imported from the same file, if that is active or went as it did."""
    if not submission.file_key:
        return Submission.objects.filter(pk=submission.pk)
    return Submission.objects.filter(
        account=submission.account_id,
        file_key=submission.file_key,
        withdrawn_at__isnull=not submission.withdrawn_at,
        withdrawn_by=submission.withdrawn_by,
    )


def withdraw(
    submission: Submission, by: User, reason: str = "", *, whole_file: bool = False
) -> list[int]:
    """Take it off every board and list. It is kept, and can be reinstated."""
    return _set_withdrawal(
        submission,
        whole_file,
        withdrawn_at=timezone.now(),
        withdrawn_by=by,
        withdrawn_reason=reason,
    )


def reinstate(submission: Submission, *, whole_file: bool = False) -> list[int]:
    return _set_withdrawal(
        submission, whole_file, withdrawn_at=None, withdrawn_by=None, withdrawn_reason=""
    )


@transaction.atomic
def _set_withdrawal(submission: Submission, whole_file: bool, **columns: object) -> list[int]:
    """Returns the ids of the runs that it has changed."""
    is_active, changed = columns["withdrawn_at"] is None, []
    runs = runs_of_file(submission) if whole_file else Submission.objects.filter(pk=submission.pk)
    runs = runs.filter(withdrawn_at__isnull=not is_active).order_by("pk")
    kernels = Kernel.objects.filter(pk__in=runs.values("kernel")).order_by("pk")
    for kernel in kernels.select_for_update(no_key=True):
        own = runs.filter(kernel=kernel)
        if ids := list(own.values_list("pk", flat=True)):
            if is_active:
                take_if_free(kernel, submission.account_id)
                # The kernel may have come to rank by something else meanwhile.
                derive_results(kernel, ids)
            own.update(**columns)
            _refresh(kernel, list(Submission.objects.filter(pk__in=ids).order_by("pk")))
            changed += ids
    submission.refresh_from_db()
    return sorted(changed)


def _refresh(kernel: Kernel, runs: Sequence[Submission]) -> None:
    """All that follows from these, oldest first, having been withdrawn or reinstated."""
    moved = set().union(*map(order.place, runs))
    if runs[1:]:
        moved.update(run.entry_id for run in runs)
    elif (run := runs[0]).entry_id not in moved:
        if run.withdrawn_at:
            remove_submission(run)
        else:
            add_submission(run)
        entries.mark_rewritten(run.entry)
    rebuild_entries(moved)
    if bearing := [run for run in runs if case_states.bears_on_cases(kernel, run)]:
        is_owners = runs[0].account_id == kernel.owner_id
        if is_owners and not runs[0].withdrawn_at and runs[0].pk < (kernel.settled_by_id or 0):
            # The owner undoes the withdrawal of the run that had settled the kernel.
            kernel.settled_by = None
        settle_kernel(kernel)
        case_states.describe_again(kernel, bearing)
    for device_id, first in {run.device_id: run for run in reversed(runs)}.items():
        earlier = Submission.objects.active().filter(device=device_id, pk__lt=first.pk)
        if runs[1:] or not earlier.filter(device_facts=first.device_facts).exists():
            entries.settle_device(device_id)
    if kernel.defined and not kernel.submissions.active().exists():
        # Nobody is left whom an edit of the case file could cost a rank.
        promote(kernel)


def may_promote(user: User | AnonymousUser, kernel: Kernel) -> bool:
    is_owner = user.is_authenticated and user.pk == kernel.owner_id
    return is_owner or user.has_perm("leaderboard.change_case")


@transaction.atomic
def promote(kernel: Kernel, case_ids: Collection[int] | None = None) -> list[Case]:
    """Make waiting cases count, and retire those that they replace. Returns the promoted.

    With no ids, all that wait; on a defined kernel, all that its case file holds. On an external
    kernel that also retires the cases that the suite has left behind.
    """
    kernel = Kernel.objects.lock(kernel.name)
    waiting = kernel.cases.filter(state=CaseState.WAITING).order_by("in_catalogue", "pk")
    if case_ids is None:
        wanted = [case for case in waiting if case.in_catalogue or not has_reference(kernel)]
    else:
        ids = set(case_ids)
        wanted = [case for case in waiting if case.pk in ids]
    # Of several edits of one case, the catalogue's or else the newest.
    promoted = {case.name: case for case in wanted}
    ranked = kernel.cases.filter(state=CaseState.RANKED).values_list("pk", "name")
    replaced = [pk for pk, name in ranked if name in promoted]
    if case_ids is None and not has_reference(kernel):
        gone = case_states.left_behind(kernel, [case.pk for case in promoted.values()])
        promoted = {name: case for name, case in promoted.items() if case.pk not in gone}
        replaced += gone
    choose_state([*replaced, *(case.pk for case in wanted)], CaseState.RETIRED)
    choose_state([case.pk for case in promoted.values()], CaseState.RANKED)
    if not kernel.cases.filter(state=CaseState.WAITING, in_catalogue=True).exists():
        retire_leaving(kernel)
    Board.objects.mark_changed(kernel)
    return sorted(promoted.values(), key=lambda case: case.position)


@transaction.atomic
def set_aside(kernel: Kernel, case_ids: Collection[int], state: CaseState) -> None:
    """Retire cases, or make them wait again. Their history stays."""
    kernel = Kernel.objects.lock(kernel.name)
    shown = set(kernel.cases.public().values_list("pk", flat=True))
    choose_state(shown.intersection(case_ids), state)
    Board.objects.mark_changed(kernel)


@transaction.atomic
def promote_chosen(kernel: Kernel, case_ids: Collection[int]) -> list[Case]:
    """As `promote`, but of retired and unmeasured cases too."""
    kernel = Kernel.objects.lock(kernel.name)
    ranked = kernel.cases.filter(state=CaseState.RANKED).values_list("pk", flat=True)
    set_aside(kernel, set(case_ids).difference(ranked), CaseState.WAITING)
    return promote(kernel, case_ids)


def lock_all_kernels() -> list[Kernel]:
    """Before a device is changed, as an upload under way may be a kernel's first on it."""
    return list(Kernel.objects.select_for_update(no_key=True).order_by("pk"))


def with_its_aliases(device: Device) -> list[int]:
    """Its id, and those of the devices that were made aliases of it or of one of these."""
    chosen = dict(Device.objects.exclude(chosen_alias_of=None).values_list("pk", "chosen_alias_of"))
    found = [device.pk]
    for target in found:
        found += (pk for pk, other in chosen.items() if other == target)
    return found


@transaction.atomic
def set_alias(device: Device, target: Device | None) -> None:
    """Rank a device's results, old and new, on another's boards; None undoes that.

    Its own aliases go with it, and come back with it.
    """
    kernels = lock_all_kernels()
    moving = with_its_aliases(device)
    if target and target.pk in moving:
        raise InputError("a device cannot be an alias of itself or of one of its own aliases")
    model = target and (Device.objects.get(pk=target.pk).alias_of or target)
    Device.objects.filter(pk=device.pk).update(alias_of=model, chosen_alias_of=target)
    Device.objects.filter(pk__in=moving[1:]).update(alias_of=model or device)
    device.alias_of, device.chosen_alias_of = model, target
    Kernel.objects.filter(default_device__in=moving).update(default_device=model or device)
    for kernel in kernels:
        if kernel.submissions.filter(device__in=moving).exists():
            file_again(kernel)
    for moved in Device.objects.filter(pk__in=moving):
        apply_peak(moved)


@transaction.atomic
def apply_peak(device: Device) -> None:
    """Hold and release the runs on a device by the peak that it has now."""
    kernels = {kernel.pk: kernel for kernel in lock_all_kernels()}
    device = Device.objects.get(pk=device.pk)
    touched = Q(held_count__gt=0)
    if peak := device.admins_peak_bytes_per_s:
        touched |= Q(results__bytes_per_s__gt=peak)
    runs = Submission.objects.filter(Q(device=device) | Q(device__alias_of=device)).filter(touched)
    found = list(runs.values_list("kernel", "pk").distinct())
    for kernel_id in {kernel_id for kernel_id, _ in found}:
        derive_some(kernels[kernel_id], [pk for own, pk in found if own == kernel_id])


@transaction.atomic
def set_default_branch(kernel: Kernel, branch: str) -> None:
    kernel = Kernel.objects.lock(kernel.name)
    kernel.default_branch = branch
    kernel.save(update_fields=["default_branch"])
    file_again(kernel)
