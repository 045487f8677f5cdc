"""What an uploader should know about a stored run, such as why the board does not show it."""

from collections.abc import Iterator, Sequence, Set
from itertools import count
from operator import attrgetter

from django.contrib.auth.models import User

from leaderboard.ingest.case_matching import KnownCase
from leaderboard.ingest.kernel_folders import has_reference
from leaderboard.ingest.measurements import Measurement
from leaderboard.ingest.order import is_ahead
from leaderboard.ingest.result_rows import ResultRow
from leaderboard.models import Board, CaseState, Kernel, Mismatch, RanksBy, Submission, Version
from leaderboard.models.versions import read_cells
from leaderboard.rankings.judging import recheck_command
from zoo.catalog import kernel_path
from zoo.errors import excerpt, some_of
from zoo.importers.names import slug
from zoo.paths import program_name
from zoo.results import RunResult, Status


def find_warnings(
    kernel: Kernel,
    submission: Submission,
    measured: Sequence[Measurement],
    cases: Sequence[KnownCase],
    rows: Sequence[ResultRow],
) -> Iterator[str]:
    ran = [
        (item, case, row)
        for item, case, row in zip(measured, cases, rows, strict=True)
        if item.status is not Status.SKIPPED
    ]
    if not (submission.accept and submission.build_ok):
        why = excerpt(submission.accept_reason, 200)
        yield f"It earns no rank, as overall.accept or overall.build_ok is false: {why}"
    if is_ahead(submission.commit_time, submission.received_at):
        yield "Its commit is dated ahead of the server's clock, so it goes by the order of upload."
    if is_ahead(submission.ran_at, submission.received_at):
        yield (
            "It is dated ahead of the server's clock, so it counts as run just before its upload. "
            "Check the runner's clock, and the UTC offset in ran_at."
        )
    if submission.is_copy:
        yield "Another account has uploaded this very run, so it does not count as reproducing it."
    yield from _waiting_warnings(kernel, submission, [(item, case) for item, case, _ in ran])
    if retired := [i.label or case.name for i, case, _ in ran if case.state == CaseState.RETIRED]:
        yield f"Replaced or removed, so stored but no longer ranked: {some_of(retired)}."
    if held := [(i.label or case.name, row.reason) for i, case, row in ran if row.held]:
        yield f"Held off the board for {held[0][1]}: {some_of([name for name, _ in held])}."
    unchecked = [i.label or case.name for i, case, _ in ran if i.status is Status.UNCHECKED]
    if unchecked and has_reference(kernel):
        yield f"Unchecked, which earns no rank on a kernel with a reference: {some_of(unchecked)}."
    offered = [(i, row) for i, _, row in ran if i.status in (Status.PASSED, Status.UNCHECKED)]
    yield from _unit_warnings(kernel, offered)


def _waiting_warnings(
    kernel: Kernel, submission: Submission, ran: Sequence[tuple[Measurement, KnownCase]]
) -> Iterator[str]:
    waiting = [(i.label or case.name, case) for i, case in ran if case.state == CaseState.WAITING]
    if not waiting:
        return
    ids, account = {case.name for _, case in ran}, submission.account
    is_checked = all(item.status is not Status.UNCHECKED for item, _ in ran)
    can_promote_all = not has_reference(kernel) or any(case.in_catalogue for _, case in waiting)
    # A run with a source hash is of the kernel's own folder, so its name is no accident.
    if not submission.source_hash and (clash := name_clash(kernel.name, ids, is_checked, account)):
        name = excerpt(free_name(kernel.name, ids, account), 200)
        yield (
            f"It has no rank, as {clash}. For a board of its own, withdraw it and import the file "
            f"again with `--kernel {name}`, or over REST with kernel={name}."
        )
        if not can_promote_all:
            return
    command = f"{program_name()} promote_cases --kernel {excerpt(kernel.name)}"
    if can_promote_all:
        how = "Promote on the board does that, and so does --adopt-cases or, on the server, "
        how += f"`{command}`"
    else:
        how = f"They are not in the kernel's case file, so on the server run `{command} --case ID`"
    yield (
        "New or edited, so stored but waiting until the owner or an admin promotes them: "
        f"{some_of([name for name, _ in waiting])}. {how}."
    )


def mismatch_warnings(kernel: Kernel, head: RunResult, mismatch: str) -> Iterator[str]:
    if not mismatch:
        return
    command = recheck_command(kernel.name, head.device.kind or "")
    if not head.problem_hash:
        yield (
            "It earns no rank: it is from an earlier release of the runner, and the server's "
            f"folder of this kernel has been edited since that. Upgrade, and run `{command}`."
        )
        return
    how = "is older than" if mismatch == Mismatch.EARLIER else "differs from"
    yield (
        f"It earns no rank: the copy of the kernel's folder that checked it {how} the server's, "
        f"in its reference, generators or tolerances (problem_hash {excerpt(head.problem_hash)}, "
        f"not {kernel.problem_hash}). Make the two the same, and run `{command}`."
    )


def name_warnings(given: RunResult, stored: RunResult) -> Iterator[str]:
    def names(head: RunResult) -> tuple[str, ...]:
        return head.implementation.name, head.device.name, head.timing

    for old, new in zip(names(given), names(stored), strict=True):
        if old.split() != new.split():
            yield f'"{excerpt(old)}" looks like "{excerpt(new)}", so it is stored under that name.'


def adoption_notes(added: Sequence[str], retired: Sequence[str]) -> Iterator[str]:
    if added:
        yield f"Adopted, so now ranked: {some_of(added)}."
    if retired:
        yield f"Retired, as this run lacks them: {some_of(retired)}. Withdraw the run to undo that."


def _unit_warnings(
    kernel: Kernel, offered: Sequence[tuple[Measurement, ResultRow]]
) -> Iterator[str]:
    if names := next((item.time_candidates for item, _ in offered if item.time_candidates), None):
        yield (
            f'Several metrics could be the time. "{excerpt(names[0])}" was taken, and not '
            f"{some_of(names[1:])}. To choose, give the time in seconds as time_s."
        )
    if unit := next((i.bare_unit for i, row in offered if i.bare_unit and row.value is None), None):
        yield (
            f'The metric "{unit}" is a bare unit, so it is stored but not read as a time. If it is '
            f'the time, name it "time_{unit.lower()}".'
        )
    if unitless := next((item.unitless_time for item, _ in offered if item.unitless_time), None):
        yield (
            f'The metric "{unitless}" has no unit, so it is stored but not read as a time. Name it '
            f'with one, as in "{unitless}_ms" or "{unitless}_us", or give it the hint "duration".'
        )
    if bare := [
        i.label or i.name for i, row in offered if row.value is None and not i.unitless_time
    ]:
        wanted = {
            "": "time or rate, such as latency_ms or gflops",
            RanksBy.TIME: "time, such as latency_ms",
            RanksBy.FLOPS: "rate of operations, such as gflops",
            RanksBy.BYTES: "rate of bytes, such as gbps",
            RanksBy.ITEMS: "rate of items, such as items_per_s",
        }[kernel.ranks_by]
        yield f"Not ranked, as no metric is a {wanted}: {some_of(bare)}."
        has_other = any(item.values for item, row in offered if row.value is None)
        if has_other and not has_reference(kernel):
            yield (
                "The kernel's first upload settled what it ranks by. If that upload had the wrong "
                'unit, withdraw it. The owner can also change "Rank by" on the Settings page.'
            )


def board_warnings(
    kernel: Kernel, submission: Submission, live: Sequence[Version]
) -> Iterator[str]:
    """Why it is not what the default board shows. `live` are its entry's live versions."""
    if submission.branch_key:
        yield _on_branch(kernel, submission)
    else:
        yield from _other_timing(kernel, submission)
        yield from _untimed_commit(submission)
        yield from () if submission.mismatch else _other_version(kernel, submission, live)


def _on_branch(kernel: Kernel, submission: Submission) -> str:
    if submission.dirty:
        return (
            f'Its code is not committed, so it is kept as "{excerpt(submission.branch)}" and moves '
            "no board. To put it on the board, commit it to the default branch or give "
            "--branch main."
        )
    warning = f'It is on the branch "{excerpt(submission.branch)}", so it moves no board.'
    same_run = submission.entry.submissions.active().filter(
        branch_key="", ran_at=submission.ran_at, commit_id=submission.commit_id
    )
    if copy := same_run.first():
        return (
            f"{warning} The same run is on the default branch as submission {copy.pk}, which "
            "stays ranked until you withdraw it."
        )
    if kernel.submissions.active().filter(branch_key="").exists():
        return warning
    return (
        f"{warning} This kernel has no run on its default branch, so its board is empty. If this "
        "branch is your trunk, make it the default branch on the kernel's Settings page."
    )


def _untimed_commit(submission: Submission) -> Iterator[str]:
    """Only where the others have times, as a history without any is in the order of its runs."""
    if submission.commit_id and not (submission.commit_time or submission.dirty):
        timed = submission.entry.submissions.active().filter(commit_time__isnull=False)
        if submission.placed_at == submission.dated_at and timed.exists():
            yield (
                "Unlike this entry's other runs it has no commit time, so it goes by when it ran. "
                "If it is an older commit, upload it again with commit.time or --commit-time."
            )


def _other_timing(kernel: Kernel, submission: Submission) -> Iterator[str]:
    board = submission.entry.board
    if Board.objects.filter(kernel=kernel, device=board.device_id).count() > 1:
        boards = (each for each, _ in Board.objects.with_entry_counts(kernel))
        default, *others = (each for each in boards if each.device_id == board.device_id)
        runs = Submission.objects.active().filter(entry__board=board, branch_key="")
        if default == board and others and not runs.exclude(pk=submission.pk).exists():
            yield (
                f'It begins a board for the timing "{excerpt(board.timing)}", which is now this '
                "device's default. If that is a mistake, withdraw the run."
            )
        elif default != board:
            yield (
                f'It is timed by "{excerpt(board.timing)}", so it is not on the default board of '
                f'this device, which is timed by "{excerpt(default.timing)}". The kernel\'s owner '
                "can choose the default timing on its Settings page."
            )


def _other_version(
    kernel: Kernel, submission: Submission, live: Sequence[Version]
) -> Iterator[str]:
    if not (versions := [each for each in live if not (each.mismatch or each.is_failed_try)]):
        return
    newest, *older = sorted(versions, key=attrgetter("order"), reverse=True)
    if newest.placed_at > submission.placed_at:
        is_same = newest.source_hash and newest.source_hash == submission.source_hash
        if submission.commit_id and newest.dated_at < submission.dated_at and not is_same:
            advice = (
                " That run has no commit time, and goes by when it ran. If it is the older, upload "
                "it again with its commit's time."
            ) * bool(submission.commit_time and not newest.submission.commit_time)
            yield f"It goes before {_label(newest)} in the history, so that stays newest.{advice}"
    elif older and newest.submission_id == submission.pk:
        names = kernel.cases.filter(state=CaseState.RANKED).titles()

        def ran(version: Version) -> set[int]:
            cells = read_cells(version.cells).items()
            return {pk for pk, cell in cells if pk in names and cell.status is not Status.SKIPPED}

        shown = max([newest, *older], key=lambda version: len(ran(version)))
        if shown is not newest:
            lacking = ran(shown) - ran(newest)
            yield (
                f"The board still shows an older version, {_label(shown)}, as this one lacks "
                f"{some_of([name for pk, name in names.items() if pk in lacking])}. If the suite "
                "has changed, the kernel's owner can upload with --adopt-cases, or adopt this run "
                "on the kernel's Settings page."
            )


def _label(version: Version) -> str:
    commit = f" (commit {excerpt(version.commit_id[:12])})" if version.commit_id else ""
    return f"submission {version.submission_id}{commit}"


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
