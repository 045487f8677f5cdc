"""Which workers there are, and which device models a request means."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from django.contrib.auth.models import User
from django.utils import timezone

from leaderboard.jobs.models import Worker
from leaderboard.models import Device

# A worker that is only being restarted must not miss the night's jobs.
_EXPECTED_BACK_WITHIN = timedelta(days=1)
_FORGOTTEN_AFTER = timedelta(days=30)


def announce(
    account: User,
    *,
    name: str,
    device: str,
    kind: str,
    kernels: Mapping[str, Sequence[str]],
    stopped: bool,
) -> Worker:
    facts = {"device": device, "kind": kind, "kernels": kernels, "stopped": stopped}
    return Worker.objects.update_or_create(
        account=account, name=name, defaults={**facts, "seen_at": timezone.now()}
    )[0]


def expected() -> list[Worker]:
    return list(Worker.objects.filter(seen_at__gt=timezone.now() - _EXPECTED_BACK_WITHIN))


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


def forget_old_workers() -> None:
    for worker in Worker.objects.filter(seen_at__lt=timezone.now() - _FORGOTTEN_AFTER):
        worker.delete()
