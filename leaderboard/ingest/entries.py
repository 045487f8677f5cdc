"""The device, board and entry that a submission belongs to, and the kernel's default board."""

import unicodedata
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.contrib.auth.models import User
from django.db.models import F, Min, Q, QuerySet

from leaderboard.models import Board, Device, Entry, Kernel, key_of
from zoo import results
from zoo.errors import InputError, Problem
from zoo.text import visible

_NO_FACTS: dict[str, Any] = {
    "arch": "",
    "kind": "",
    "peak_bytes_per_s": None,
    "peak_flops_per_s": None,
    "properties": {},
}


def with_visible_names(head: results.RunResult, kernel: Kernel, account: User) -> results.RunResult:
    """So that no name can pass for another. One that is stored already stays as it is."""
    entries = Entry.objects.filter(board__kernel=kernel, account=account)

    def name(path: str, given: str, stored: Any) -> str:
        shown = visible(given)
        # Browsers draw a control character as a box, so such a name looks like no other.
        has_controls = any(unicodedata.category(letter) == "Cc" for letter in shown)
        if shown == given or has_controls or stored.filter(key=key_of(given)).exists():
            return given
        if not shown:
            raise InputError(Problem(path, "holds no visible character"))
        return shown

    implementation = name("implementation.name", head.implementation.name, entries)
    return replace(
        head,
        implementation=replace(head.implementation, name=implementation),
        device=replace(head.device, name=name("device.name", head.device.name, Device.objects)),
        timing=name("timing", head.timing, kernel.boards),
    )


def device_facts(head: results.RunResult) -> dict[str, Any]:
    told = {**vars(head.device), "arch": head.arch, "properties": dict(head.device.properties)}
    return {name: told[name] for name in _NO_FACTS if told[name]}


def file_device(head: results.RunResult) -> Device:
    """The device of that name, with whatever this document is the first to say of it."""
    name, facts = head.device.name, device_facts(head)
    device, _ = Device.objects.get_or_create(
        key=key_of(name), defaults={"name": name, "uploaded": facts, **facts}
    )
    if any(not getattr(device, fact) for fact in facts):
        device = Device.objects.select_for_update(no_key=True).get(pk=device.pk)
        _take_facts(device, facts | device.uploaded)
    return device


def settle_device(device_id: int) -> None:
    """Its facts, from the active submissions."""
    device = Device.objects.select_for_update(no_key=True).get(pk=device_id)
    told = device.submissions.active().values("device_facts").annotate(first=Min("pk"))
    facts: dict[str, Any] = {}
    for each in told.order_by("-first"):
        facts |= each["device_facts"]
    _take_facts(device, facts)


def _take_facts(device: Device, facts: dict[str, Any]) -> None:
    free = [name for name in _NO_FACTS if not device.is_set_by_admin(name)]
    for name in free:
        setattr(device, name, facts.get(name, _NO_FACTS[name]))
    device.uploaded = {name: facts[name] for name in free if name in facts}
    device.save(update_fields=[*free, "uploaded"])


def file_entry(
    kernel: Kernel, device: Device, timing: str, account: User, implementation: str
) -> Entry:
    board = {"kernel": kernel, "device_id": device.alias_of_id or device.pk, "key": key_of(timing)}
    own = {"account": account, "key": key_of(implementation)}
    try:
        entries = Entry.objects.select_related("board")
        return entries.get(**own, **{f"board__{name}": v for name, v in board.items()})
    except Entry.DoesNotExist:
        made, _ = Board.objects.get_or_create(**board, defaults={"timing": timing})
        return Entry.objects.create(board=made, implementation=implementation, **own)


def mark_changed(entry: Entry, *, listed: bool, last_run_at: datetime | None = None) -> None:
    """Its history and its board's summary are brought up to date outside the request."""
    columns = {"listed": listed, **({"last_run_at": last_run_at} if last_run_at else {})}
    Entry.objects.filter(pk=entry.pk).update(revision=F("revision") + 1, **columns)
    Board.objects.filter(pk=entry.board_id).update(revision=F("revision") + 1)


def mark_rewritten(entry: Entry) -> None:
    """As `mark_changed`, after stored runs have changed, gone or come back."""
    on_board = entry.submissions.active().filter(branch_key="").in_order()
    last_run_at = on_board.values_list("dated_at", flat=True).last()
    mark_changed(entry, listed=bool(last_run_at), last_run_at=last_run_at)


def move_default_board(kernel: Kernel, entry: Entry) -> None:
    """After the entry's newest run on the default branch was stored, under the kernel's lock.

    The default board is what a link or a badge shows when it names no device or no timing method.
    Only one account's uploads move it, so that nobody else can do so by uploading elsewhere. That
    is the kernel's owner or, where the owner has no entry, whoever came first.

    The default moves to where the account has more entries, and follows an implementation that
    takes up another timing method.
    """
    board = entry.board
    if board.is_default and board.device_id == kernel.default_device_id:
        return
    boards = [each for each, _ in Board.objects.with_entry_counts(kernel)]
    first = boards[0]
    default = next(each for each in boards if each.device_id == board.device_id)
    listed = Entry.objects.filter(board__kernel=kernel, listed=True)
    own = listed.filter(account=entry.account_id)
    count = own.filter(board=board).count()
    if _leader(kernel, listed.filter(board__device=board.device_id)) == entry.account_id:
        left = own.filter(board=default)
        last_run_at = own.get(pk=entry.pk).last_run_at
        if count > left.count() or left.filter(key=entry.key, last_run_at__lt=last_run_at).exists():
            default = board
    has_more = count > own.filter(board=first).count()
    if has_more and _leader(kernel, listed) == entry.account_id:
        first = default
    kernel.boards.filter(device=board.device_id).update(is_default=Q(pk=default.pk))
    kernel.default_device_id = first.device_id
    kernel.save(update_fields=["default_device"])


def _leader(kernel: Kernel, entries: QuerySet[Entry]) -> int | None:
    accounts = entries.order_by("pk").values_list("account", flat=True)
    return accounts.filter(account=kernel.owner_id or 0).first() or accounts.first()
