"""An imported file whose name is that of an unrelated kernel, and the name that it could take."""

from collections.abc import Set
from itertools import count

from django.contrib.auth.models import User

from leaderboard.ingest.kernel_folders import has_reference
from leaderboard.models import CaseState, Kernel
from zoo.catalog import kernel_path
from zoo.errors import excerpt
from zoo.importers.names import slug


def name_clash(name: str, case_ids: Set[str], is_checked: bool, account: User) -> str | None:
    """Why a run of these cases would get no rank on the kernel of this name, as a clause."""
    kernel = Kernel.objects.named(name).first()
    # A folder gets its row with the first upload.
    if (has_reference(kernel) if kernel else kernel_path(name)) and not is_checked:
        return f'the kernel "{excerpt(name)}" ranks only results that its reference has checked'
    if not kernel:
        return None
    ranked = set(kernel.cases.filter(state=CaseState.RANKED).values_list("name", flat=True))
    # Part of a suite, or more than it, is the same suite. So is an owner's that has changed.
    is_related = case_ids <= ranked or ranked <= case_ids
    if is_related or (kernel.owner_id == account.pk and ranked & case_ids):
        return None
    return f'the kernel "{excerpt(name)}" is ranked on other cases'


def free_name(name: str, case_ids: Set[str], account: User) -> str:
    """The same each time for one account's suite, so that its runs form a history."""
    stem = f"{name}-{slug(account.get_username()) or account.pk}"

    def is_free(candidate: str) -> bool:
        kernel = (Kernel.objects.public() & Kernel.objects.named(candidate)).first()
        is_own = not kernel or kernel.owner_id == account.pk
        return is_own and not name_clash(candidate, case_ids, False, account)

    return next(filter(is_free, (stem if n == 1 else f"{stem}-{n}" for n in count(1))))
