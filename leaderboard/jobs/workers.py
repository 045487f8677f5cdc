"""Which workers there are, and which device models a request means."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from leaderboard.jobs.models import Worker
from leaderboard.models import Device
from leaderboard.models.tokens import TokenRole
from zoo.catalog import kernel_paths
from zoo.text import natural_key

# A worker that is only being restarted must not miss the night's jobs.
_EXPECTED_BACK_WITHIN = timedelta(days=1)


def announce(account: User, *, name: str, role: int = TokenRole.FLEET, **facts: Any) -> Worker:
    """`facts` are its other fields."""
    if (facts.get("accepts_code") or facts.get("sandbox_fault")) and role != TokenRole.TRUSTED:
        raise PermissionDenied(
            "--accept-code needs a trusted token, which `create_token NAME --trusted` makes."
        )
    namesakes = list(Worker.objects.filter(name=name).select_related("account"))
    # A lesser token cannot keep a name from the fleet by taking it first.
    holder = next((worker for worker in namesakes if worker.role >= role), None)
    if holder and not any(worker.account_id == account.pk for worker in namesakes):
        raise PermissionDenied(
            f"The name {name} is that of a worker of {holder.account}; give another with --name."
        )
    facts |= {"role": role, "seen_at": timezone.now()}
    if not facts.get("accepts_code"):
        facts["clock_fault"] = ""
    return Worker.objects.update_or_create(account=account, name=name, defaults=facts)[0]


def expected(account: User | AnonymousUser | None = None) -> list[Worker]:
    """With an account, those alone that would work for it."""
    recent = Worker.objects.filter(seen_at__gt=timezone.now() - _EXPECTED_BACK_WITHIN)
    found = recent.order_by("-seen_at")
    return [worker for worker in found if account is None or worker.serves(account.pk or 0)]


def kernel_names(known: Sequence[Worker]) -> list[str]:
    """Those that a job can name."""
    names = {*kernel_paths(), *(name for worker in known for name in worker.kernels)}
    return sorted(names, key=natural_key)


def models_called(device: str, workers: Sequence[Worker]) -> list[str]:
    """The workers' models that a model's name, an alias of it, `cpu` or `cuda` stands for."""
    models = sorted({worker.device for worker in workers})
    if device in models:
        return [device]
    if of_kind := {worker.device for worker in workers if worker.kind == device}:
        return sorted(of_kind)
    row = Device.objects.find(device)
    names = [device, *([row.name, *(alias.name for alias in row.aliases.all())] if row else [])]
    wanted = {name.casefold() for name in names}
    # They share a board, so one of them is enough.
    return [model for model in models if model.casefold() in wanted][:1]
