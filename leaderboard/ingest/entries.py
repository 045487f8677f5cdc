"""The device, board and entry that a submission belongs to."""

from django.contrib.auth.models import User
from django.db.models import F

from leaderboard.models import Board, Device, Entry, Kernel, key_of
from zoo import results


def file_device(head: results.RunResult) -> Device:
    """The device of that name, with whatever this document is the first to say of it."""
    told = head.device
    facts = {
        "kind": told.kind or "",
        "peak_bytes_per_s": told.peak_bytes_per_s,
        "peak_flops_per_s": told.peak_flops_per_s,
        "properties": dict(told.properties),
    }
    device, _ = Device.objects.get_or_create(
        key=key_of(told.name), defaults={"name": told.name, "arch": head.arch, **facts}
    )
    if news := {name: fact for name, fact in facts.items() if fact and not getattr(device, name)}:
        Device.objects.filter(pk=device.pk).update(**news)
    return device


def peak_bytes_per_s(device: Device) -> float | None:
    return (device.alias_of and device.alias_of.peak_bytes_per_s) or device.peak_bytes_per_s


def file_entry(
    kernel: Kernel, device: Device, timing: str, account: User, implementation: str
) -> Entry:
    board = {"kernel": kernel, "device_id": device.alias_of_id or device.pk, "key": key_of(timing)}
    own = {"account": account, "key": key_of(implementation)}
    try:
        return Entry.objects.get(**own, **{f"board__{name}": v for name, v in board.items()})
    except Entry.DoesNotExist:
        made, _ = Board.objects.get_or_create(**board, defaults={"timing": timing})
        return Entry.objects.create(board=made, implementation=implementation, **own)


def mark_changed(entry: Entry, *, listed: bool) -> None:
    """Its history and its board's summary are brought up to date outside the request."""
    Entry.objects.filter(pk=entry.pk).update(revision=F("revision") + 1, listed=listed)
    Board.objects.filter(pk=entry.board_id).update(revision=F("revision") + 1)
