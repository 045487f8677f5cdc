"""What a branch's run is compared with."""

from collections import defaultdict

from django.db.models import F, Q

from leaderboard.models import Result, Submission
from leaderboard.models.submissions import ORDER, SubmissionQuerySet

_HISTORY_RUNS = 12


def find_base(submission: Submission) -> Submission | None:
    """The default branch's run of the base commit, or else its latest. Never a branch's run."""
    if not submission.branch_key:
        return None
    entry = submission.entry
    trunk = Submission.objects.filter(branch_key="", withdrawn_at=None, build_ok=True)
    trunk = trunk.filter(Q(mismatch="") | Q(problem_key=submission.problem_key))
    own = trunk.filter(entry=entry)
    # Pull requests often upload with a token of another account than the default branch's.
    others = trunk.filter(entry__board=entry.board_id, entry__key=entry.key)
    for runs in (own, others):
        if found := _at_commit(runs, submission.commit_base) or _latest(runs):
            return found
    return None


def history_before(base: Submission) -> dict[str, list[float]]:
    """By case name, the default branch's values up to this run, for `compare`. One query."""
    runs = Submission.objects.watched().filter(
        entry=base.entry_id, problem_key=base.problem_key, timed_by_worker=base.timed_by_worker
    )
    recent = (runs.before(base) | runs.filter(pk=base.pk)).in_order().reverse()
    rows = Result.objects.filter(submission__in=recent.values("pk")[:_HISTORY_RUNS], counts=True)
    rows = rows.order_by(*(f"submission__{column}" for column in ORDER))
    history = defaultdict(list)
    for name, value in rows.values_list("case__name", "value"):
        if value:
            history[name].append(value)
    return dict(history)


def _at_commit(runs: SubmissionQuerySet, commit_id: str) -> Submission | None:
    if not commit_id:
        return None
    fullest = (F("passed_count") + F("unchecked_count")).desc()
    same = runs.of_commit(commit_id).filter(dirty=False)
    return same.order_by(fullest, "-dated_at", "-pk").first()


def _latest(runs: SubmissionQuerySet) -> Submission | None:
    newest_first = runs.in_order().reverse()
    return newest_first.filter(dirty=False).first() or newest_first.first()
