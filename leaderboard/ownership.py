"""What a kernel's owner may change, besides single cases. Each function takes a locked kernel."""

from django.contrib.auth.models import User
from django.db.models import F
from django.utils import timezone

from leaderboard.ingest import case_states, entries, problem_versions
from leaderboard.ingest.rebuild import derive_some, file_again, settle_kernel
from leaderboard.models import Board, Kernel, KernelAlias, Submission, key_of
from zoo.catalog import kernel_path
from zoo.errors import InputError, excerpt
from zoo.importers.options import Options


def adopt(kernel: Kernel, submission_id: int) -> None:
    run = kernel.submissions.active().filter(pk=submission_id).first()
    if run is None:
        raise InputError(f"{excerpt(kernel.name)} has no submission {submission_id}.")
    if not case_states.can_adopt(run):
        raise InputError(f"Submission {submission_id} has measured no case.")
    case_states.adopt(run)


def rank_by(kernel: Kernel, kind: str) -> None:
    """Empty leaves it to the first measurement, or for a kernel with a folder to the time."""
    before, kernel.chosen_ranks_by = kernel.ranks_by, kind
    if kernel.cases.filter(in_catalogue=True).exists():
        kernel.ranks_by = kind or "time"
    kernel.save(update_fields=["chosen_ranks_by", "ranks_by"])
    if kernel.ranks_by != before:
        derive_some(kernel, list(kernel.submissions.active().values_list("pk", flat=True)))
    settle_kernel(kernel)


def describe(kernel: Kernel, **columns: object) -> None:
    """For what changes no result: the title, the description, baselines and the default timing."""
    Kernel.objects.filter(pk=kernel.pk).update(**columns)
    Board.objects.mark_changed(kernel)


def hand_over(kernel: Kernel, owner: User) -> None:
    Kernel.objects.filter(pk=kernel.pk).update(owner=owner)


def rename(kernel: Kernel, name: str) -> None:
    """The old name stays as an alias."""
    _refuse_if_defined(kernel, "renamed")
    try:
        Options.parse(kernel=name)
    except InputError as error:
        raise InputError(f"{error.problems[0].message}.") from None
    holder = Kernel.objects.named(name).exclude(pk=kernel.pk).first()
    if kernel_path(name) or (holder and Kernel.objects.public().filter(pk=holder.pk).exists()):
        raise InputError(
            f'Another kernel has the name "{excerpt(name)}". To join it, import your files again '
            "under that name, and delete this kernel."
        )
    if name == kernel.name:
        return
    if holder and holder.name == name:
        # Only withdrawn runs hold the name, and they can still be reinstated under this one.
        aside = f"{name}.withdrawn-{holder.pk}"
        Kernel.objects.filter(pk=holder.pk).update(name=aside, key=key_of(aside))
    KernelAlias.objects.filter(key=key_of(name)).delete()
    KernelAlias.objects.create(kernel=kernel, name=kernel.name, key=kernel.key)
    kernel.name, kernel.key = name, key_of(name)
    kernel.save(update_fields=["name", "key"])


def delete(kernel: Kernel, by: User) -> None:
    """Withdraw every run and forget every setting. Each uploader can reinstate their own runs."""
    _refuse_if_defined(kernel, "deleted")
    active = Submission.objects.active().filter(kernel=kernel)
    device_ids = sorted(set(active.values_list("device", flat=True)))
    reason = f"{by.get_username()} deleted the kernel"
    active.update(withdrawn_at=timezone.now(), withdrawn_by=F("account"), withdrawn_reason=reason)
    kernel.aliases.all().delete()
    kernel.problem_versions.all().delete()
    kernel.cases.update(in_catalogue=False, definition={}, chosen_state="", chosen_at=None)
    kernel = Kernel(pk=kernel.pk, key=kernel.key, name=kernel.name)
    kernel.save()
    settle_kernel(kernel)
    problem_versions.judge_runs(kernel)
    file_again(kernel)
    for device_id in device_ids:
        entries.settle_device(device_id)


def _refuse_if_defined(kernel: Kernel, verb: str) -> None:
    if kernel.defined:
        raise InputError(f"A kernel with a folder is {verb} with that folder.")
