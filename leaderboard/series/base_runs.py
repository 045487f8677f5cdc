"""What a branch's run is compared with."""

from collections import defaultdict

from django.db.models import F, Q, QuerySet

from leaderboard.models import Result, Submission

_SHORTEST_COMMIT_ID = 7
_LONGEST_COMMIT_ID = 64
_HISTORY_RUNS = 12


def find_base(submission: Submission) -> Submission | None:
    """The default branch's run of the base commit, or else its latest. Never a branch's run."""
    if not submission.branch_key:
        return None
    entry = submission.entry
    trunk = Submission.objects.filter(branch_key="", withdrawn_at=None, build_ok=True)
    own = trunk.filter(entry=entry)
    # Pull requests often upload with a token of another account than the default branch's.
    others = trunk.filter(entry__board=entry.board_id, entry__key=entry.key)
    for runs in (own, others):
        if found := _at_commit(runs, submission.commit_base) or _latest(runs):
            return found
    return None


def history_before(base: Submission) -> dict[str, list[float]]:
    """By case name, the default branch's values up to this run, for `compare`. One query."""
    runs = Submission.objects.watched().filter(entry=base.entry_id, ran_at__lte=base.ran_at)
    recent = runs.order_by("-ran_at", "-pk").values("pk")[:_HISTORY_RUNS]
    rows = Result.objects.filter(submission__in=recent, counts=True).order_by(
        "submission__ran_at", "submission_id"
    )
    history = defaultdict(list)
    for name, value in rows.values_list("case__name", "value"):
        if value:
            history[name].append(value)
    return dict(history)


def _at_commit(runs: QuerySet[Submission], commit_id: str) -> Submission | None:
    if not commit_id:
        return None
    # Either side may hold the id abbreviated.
    same = Q(commit_id=commit_id)
    if _SHORTEST_COMMIT_ID <= len(commit_id) <= _LONGEST_COMMIT_ID:
        shorter = [commit_id[:length] for length in range(_SHORTEST_COMMIT_ID, len(commit_id))]
        same |= Q(commit_id__startswith=commit_id) | Q(commit_id__in=shorter)
    fullest = (F("passed_count") + F("unchecked_count")).desc()
    return runs.filter(same, dirty=False).order_by(fullest, "-ran_at", "-pk").first()


def _latest(runs: QuerySet[Submission]) -> Submission | None:
    newest_first = runs.order_by("-ran_at", "-pk")
    return newest_first.filter(dirty=False).first() or newest_first.first()
