"""Where a run stands in the history of its board.

Say commits 1 to 4, 7 and 8 have been run, and someone now runs 6 and 5 to find a slowdown. By the
clock those two are the newest, but the board must stay on 8 and the alert must move to 6. So runs
are in the order of their *place*, and within one place in the order of their *date*:

- The date is `ran_at`, unless that or the commit's time lay ahead when the run was uploaded.
- The place is the commit's time. Without one, it is the place that the commit already has on the
  board. A first run of such a commit, and a run of uncommitted code, is placed at its date.

An account's runs of one commit share their place, and an account that comes later never moves it.
Whoever calls these functions holds the kernel's lock.
"""

from datetime import UTC, datetime, timedelta
from typing import cast

from django.db.models import F, Max, Min, Q

from leaderboard.models import Entry, Submission
from leaderboard.models.submissions import commit_key
from zoo import documents
from zoo.results import Commit

# A clock that is further ahead than this says nothing about when the run took place.
CLOCK_TOLERANCE = timedelta(minutes=5)
_LONGEST_RUN = timedelta(hours=1)
_LATEST = datetime.max.replace(tzinfo=UTC) - timedelta(seconds=1)


def commit_columns(commit: Commit) -> dict[str, object]:
    time = None
    if commit.time:
        time = min(documents.read_time(commit.time), _LATEST)
        time += timedelta(microseconds=commit.sequence or 0)
    return {
        "commit_id": commit.id or "",
        "commit_key": commit_key(commit.id or ""),
        "commit_time": time,
        "commit_subject": commit.subject or "",
        "commit_author": commit.author or "",
    }


def is_ahead(time: datetime | None, received_at: datetime) -> bool:
    return time is not None and time > received_at + CLOCK_TOLERANCE


def date_of(run: Submission, received_at: datetime) -> datetime:
    """A run that is dated ahead follows those uploaded before it, and precedes the next.

    The next may have begun before this one arrived, so this one is dated as early as it can be.
    """
    is_commit_ahead = is_ahead(run.commit_time, received_at) and not run.dirty
    if not (is_commit_ahead or is_ahead(run.ran_at, received_at)):
        return min(run.ran_at, received_at)
    earlier = Submission.objects.active().filter(entry=run.entry_id, received_at__lt=received_at)
    latest = earlier.aggregate(date=Max("dated_at"), place=Max("placed_at"))
    if is_commit_ahead and latest["place"]:
        return cast(datetime, latest["place"]) + timedelta(milliseconds=1)
    return max(filter(None, [min(run.ran_at, received_at - _LONGEST_RUN), *latest.values()]))


def place(run: Submission) -> set[int]:
    """Place a run, and with it the account's other runs of that commit.

    Call it too when a run is withdrawn. Returns the entries in which another run has moved.
    """
    alike = Submission.objects.filter(commit_key=run.commit_key, kernel=run.kernel_id)
    if run.dirty or not run.commit_id or list(alike.values_list("pk")[:2]) == [(run.pk,)]:
        is_timed = not (run.dirty or is_ahead(run.commit_time, run.received_at))
        placed_at = (run.commit_time if is_timed else None) or run.dated_at
        if placed_at != run.placed_at:
            run.placed_at = placed_at
            Submission.objects.filter(pk=run.pk).update(placed_at=placed_at)
        return set()
    runs = (
        Submission.objects.of_commit(run.commit_id)
        .active()
        .filter(kernel=run.kernel_id, branch_key=run.branch_key, dirty=False)
        .filter(entry__board=run.entry.board_id)
    )
    has_time = Q(commit_time__lte=F("received_at") + CLOCK_TOLERANCE)
    by_account = runs.values("account").annotate(
        first=Min("pk"),
        stated=Min("commit_time", filter=has_time),
        stated_last=Max("commit_time", filter=has_time),
        date=Min("dated_at"),
        earliest=Min("placed_at"),
        latest=Max("placed_at"),
    )
    moved: set[int] = set()
    on_board = None
    for group in by_account.order_by("first"):
        stated = group["stated"]
        if stated != group["stated_last"]:
            # The later upload corrects the earlier.
            stated = runs.filter(has_time, account=group["account"]).latest("pk").commit_time
        placed_at = stated or min(filter(None, (on_board, group["date"])))
        on_board = on_board or placed_at
        if {group["earliest"], group["latest"]} != {placed_at}:
            moving = runs.filter(account=group["account"]).exclude(placed_at=placed_at)
            moved.update(moving.exclude(pk=run.pk).values_list("entry", flat=True))
            moving.update(placed_at=placed_at)
        if group["account"] == run.account_id:
            run.placed_at = placed_at
    return moved


def place_again(entry: Entry) -> None:
    """Every run of an entry, after runs have changed their board or branch."""
    runs = entry.submissions.active().defer("environment", "device_facts")
    ahead = Q(ran_at__gt=F("received_at")) | Q(commit_time__gt=F("received_at"))
    for run in runs.filter(ahead).order_by("pk"):
        runs.filter(pk=run.pk).update(dated_at=date_of(run, run.received_at))
    seen = set()
    for run in runs.all():
        commit = (run.branch_key, run.commit_id) if run.commit_id and not run.dirty else run.pk
        if commit not in seen:
            seen.add(commit)
            place(run)
