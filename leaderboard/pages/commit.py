"""What did one commit change, on every kernel and device?"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Max, OuterRef, Q, Subquery
from django.http import Http404, HttpRequest, HttpResponse

from leaderboard.models import Case, Submission
from leaderboard.pages.common import submission_list
from leaderboard.pages.common.colours import load_colours
from leaderboard.series.base_runs import find_base
from leaderboard.series.changes import Change, changes_in, worst_first
from leaderboard.series.scores import scores_of
from leaderboard.web import cells, formats, links, query
from leaderboard.web.responses import page, respond
from leaderboard.web.tables import Cell, Column, Table
from zoo.errors import excerpt

_COMMITS_LISTED = 500
_RUNS_SEARCHED = 5_000
_SHORTEST_PREFIX = 4


@dataclass(frozen=True)
class _CommitRow:
    """An entry's run of the commit, and its run of the nearest commit before."""

    run: Submission
    parent: Submission | None
    # Those that began with any of the entry's runs of the commit, worst first.
    changes: Sequence[Change]

    @property
    def verdict(self) -> str:
        if _is_broken(self.run):
            return "failing" if not self.parent or _is_broken(self.parent) else "newly failing"
        if self.steps:
            return self.steps[0].kind
        if self.parent and _is_broken(self.parent):
            return "mended"
        return "no change found" if self.parent and not self.run.branch_key else "not compared"

    @property
    def steps(self) -> list[Change]:
        return [change for change in self.changes if change.ratio]

    @property
    def ratio(self) -> float | None:
        return self.steps[0].ratio if self.steps else None


# Worst first.
_TONES = {
    "newly failing": "bad",
    "slower": "bad",
    "failing": "warn",
    "no change found": "plain",
    "mended": "good",
    "faster": "good",
    "not compared": "plain",
}


@page
def commit(request: HttpRequest) -> HttpResponse:
    wanted = (query.text(request, "id") or "").strip()
    if not (runs := _runs_of(wanted) if wanted else []):
        return _commit_list(request, wanted)
    rows = _rows(runs)
    named = max(runs, key=lambda run: (bool(run.commit_subject), len(run.commit_id)))
    counts = {verdict: sum(row.verdict == verdict for row in rows) for verdict in _TONES}
    parents = [row.parent for row in rows if row.parent]
    context = {
        "commit": named,
        "kernel_count": len({row.run.kernel_id for row in rows}),
        "device_count": len({row.run.entry.board.device_id for row in rows}),
        "counts": [(v, count, _TONES[v]) for v, count in counts.items() if count],
        "worst": rows[0] if rows[0].verdict in ("slower", "newly failing") else None,
        "parent": max(parents, key=lambda run: run.order, default=None),
        "child": _child(runs),
        "changes": _changes_table(rows),
    }
    return respond(request, "pages/commit.html", context)


def _runs_of(commit_id: str) -> list[Submission]:
    """Each entry's fullest run of it, and of those the latest. Uncommitted code is none."""
    of_commit = Submission.objects.active().of_commit(commit_id).filter(dirty=False)
    ids = list(of_commit.values_list("entry", "pk").order_by("case_count", "dated_at", "pk"))
    if not ids and len(commit_id) >= _SHORTEST_PREFIX:
        found = Submission.objects.active().filter(commit_id__istartswith=commit_id, dirty=False)
        whole = list(found.values_list("commit_id", flat=True).distinct()[:2])
        return _runs_of(whole[0]) if len(whole) == 1 else []
    earlier = Submission.objects.before_outer().filter(dirty=False).exclude(commit_id="")
    other = earlier.exclude(commit_key=OuterRef("commit_key"))
    parent = other.order_by("-placed_at", "-case_count", "-dated_at", "-pk").values("pk")[:1]
    runs = Submission.objects.with_names().defer("environment", "device_facts")
    return list(runs.filter(pk__in=dict(ids).values()).annotate(parent_pk=Subquery(parent)))


def _rows(runs: Sequence[Any]) -> list[_CommitRow]:
    parent_ids = {run.pk: run.parent_pk for run in runs}
    for run in (run for run in runs if run.branch_key):
        parent_ids[run.pk] = base.pk if (base := find_base(run)) else None
    parents = Submission.objects.defer("environment").in_bulk(filter(None, parent_ids.values()))
    changes = defaultdict(list)
    for change in worst_first(changes_in(Submission.objects.of_commit(runs[0].commit_id))):
        changes[change.entry_id].append(change)
    rows = [_CommitRow(run, parents.get(parent_ids[run.pk]), changes[run.entry_id]) for run in runs]
    order = list(_TONES)
    return sorted(rows, key=lambda r: (order.index(r.verdict), -(r.ratio or 1), r.run.pk))


def _is_broken(run: Submission) -> bool:
    return bool(run.failed_count) or not run.build_ok


def _child(runs: Sequence[Submission]) -> Submission | None:
    """The next commit that any of these entries has run."""
    if not (trunk := [run for run in runs if not run.branch_key]):
        return None
    later = Submission.objects.watched().filter(
        entry__in={run.entry_id for run in trunk}, placed_at__gt=min(r.placed_at for r in trunk)
    )
    return later.exclude(commit_key__in=("", trunk[0].commit_key)).in_order().first()


def _changes_table(rows: Sequence[_CommitRow]) -> Table[_CommitRow]:
    colours = load_colours({row.run.kernel_id for row in rows})
    scores = scores_of([row.run for row in rows])
    titles = Case.objects.filter(pk__in={row.steps[0].case_id for row in rows if row.steps})
    names = {pk: rest for pk, *rest in titles.values_list("pk", "name", "label")}

    def kernel(row: _CommitRow) -> Cell:
        board, name = row.run.entry.board, row.run.kernel.name
        return Cell(name, href=links.board(name, board.device.name, board.timing))

    def implementation(row: _CommitRow) -> Cell:
        name, marks = row.run.entry.implementation, submission_list.commit_cell(row.run).marks
        colour = colours[row.run.kernel_id].get(name)
        return Cell(name, href=links.submission(row.run.pk), colour=colour, marks=marks)

    def change(row: _CommitRow) -> Cell:
        if row.steps and not _is_broken(row.run):
            return submission_list.change_cell(row.steps)
        return Cell(None, row.verdict, tone="bad" if _is_broken(row.run) else "plain")

    def worst(row: _CommitRow) -> Cell | None:
        if not row.steps:
            return None
        (name, label), board = names[row.steps[0].case_id], row.run.entry.board
        href = links.case(row.run.kernel.name, name, board.device.name, board.timing, by="commit")
        return Cell(name, label or None, f"{href}#history")

    def score(row: _CommitRow) -> Cell:
        return submission_list.score_cell(row.run, scores.get(row.run.pk))

    def compare(row: _CommitRow) -> Cell | None:
        if not row.parent:
            return None
        return Cell("Compare", href=links.compare(row.parent.pk, row.run.pk))

    def parent(row: _CommitRow) -> Cell | None:
        return submission_list.commit_cell(row.parent) if row.parent else None

    columns: list[Column[_CommitRow]] = [
        Column("kernel", "Kernel", kernel, css="name short"),
        Column("implementation", "Implementation", implementation, css="name short"),
        Column("ratio", "Change", change, formats.change),
        Column("alert", "", lambda row: submission_list.alert_cell(row.changes), css="tight"),
        Column("verdict", "Verdict", lambda row: row.verdict, only="export"),
        Column("score", "Score", score, formats.number),
        Column("device", "Device", lambda row: row.run.entry.board.device.name, css="name short"),
        Column("worst_case", "Case", worst, css="name short"),
        Column("worst_ratio", "Worst", lambda row: row.ratio, formats.change, only="export"),
        Column("parent", "Run before", parent, css="mono"),
        Column("compare", "", compare, css="tight", only="page"),
        Column("account", "Account", lambda row: row.run.account.get_username(), only="export"),
        Column("submission", "Run", lambda row: row.run.pk, only="export"),
    ]
    # The verdicts are in this column, though no row may have a ratio.
    shown = [*columns[:3], *cells.hide_empty(columns[3:], rows)]
    caption = "Worst first. These are the lasting changes that began with this commit."
    return Table("changes", "Changes", shown, rows, caption=caption, css="dense")


def _commit_list(request: HttpRequest, wanted: str) -> HttpResponse:
    runs = Submission.objects.active().filter(dirty=False).exclude(commit_id="")
    is_export = "export" in request.GET
    about = Q(commit_subject__icontains=wanted) | Q(commit_author__icontains=wanted)
    found = runs.filter(Q(commit_id__istartswith=wanted) | about) if wanted else runs
    newest = Submission.objects.filter(pk__in=found.order_by("-pk").values("pk")[:_RUNS_SEARCHED])
    last = newest.values("commit_key").annotate(last=Max("pk"), at=Max("placed_at"))
    ids = [row["last"] for row in last.order_by("-at")[: None if is_export else _COMMITS_LISTED]]
    if wanted and not ids and is_export:
        raise Http404(f'No run is of a commit "{excerpt(wanted)}".')
    shown = Submission.objects.filter(pk__in=ids).defer("environment", "device_facts")
    commits = list(shown.in_order().reverse())
    columns: list[Column[Submission]] = [
        Column("commit", "Commit", submission_list.commit_cell, css="mono tight"),
        Column("subject", "Subject", lambda run: run.commit_subject, css="name"),
        Column("author", "Author", lambda run: run.commit_author, css="short"),
        Column("date", "Date (UTC)", lambda run: run.placed_at),
    ]
    caption = f"The latest {_COMMITS_LISTED}; search for others." * (len(ids) == _COMMITS_LISTED)
    filled = cells.hide_empty(columns, commits)
    table = Table("commits", "Newest first", filled, commits, caption=caption, page_size=50)
    response = respond(request, "pages/commits.html", {"wanted": wanted, "commits": table})
    response.status_code = 404 if wanted and not commits else 200
    return response
