"""How does this implementation stand, what is its code, and what changed between its versions?"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from django.db.models import OuterRef, QuerySet
from django.http import Http404, HttpRequest, HttpResponse

from leaderboard.models import Document, Entry, Submission, Version, key_of
from leaderboard.models.kernels import has_active_submission
from leaderboard.models.versions import NEWEST_FIRST
from leaderboard.pages.common import commands, source
from leaderboard.pages.common.ranks import rank_cell, trust_cell
from leaderboard.pages.common.scope import Scope, read_scope
from leaderboard.pages.common.submission_list import commit_cell
from leaderboard.rankings.loading import load_candidates, load_cases, load_outdated, read_candidates
from leaderboard.rankings.ranking import fallback_presets, rank_loaded
from leaderboard.rankings.selection import Selection
from leaderboard.rankings.turns import load_turns
from leaderboard.rankings.types import RankedEntry, Ranking
from leaderboard.web import cells, formats, links, query
from leaderboard.web.access import may_read_code, require_code_access
from leaderboard.web.responses import page, respond
from leaderboard.web.tables import Cell, Column, Mark, Table
from zoo.errors import excerpt
from zoo.software import IMPORTED_CODE, software_changes

_VERSIONS_LISTED, _MOST_VERSIONS = 50, 5_000


@dataclass(frozen=True)
class _Version:
    """A version on one board and branch, known by its newest submission there."""

    newest: Submission
    score: float | None
    # The version before it on the same board's default branch.
    before: Submission | None


class Place(NamedTuple):
    ranking: Ranking
    entry: RankedEntry
    # What the ranking is over, where that is not every case.
    preset: str


@page
def implementation(request: HttpRequest) -> HttpResponse:
    scope, name = read_scope(request), query.required(request, "name")
    account = _find_account(scope, name)
    entries = _entries(scope, name).filter(account__username=account)
    places = places_of(scope, name, account)
    versions = _load_versions(scope, entries)
    here = next((p for p in places if p.ranking.board == scope.board), next(iter(places), None))
    default_id = here.entry.submission_id if here else versions[0].newest.pk
    shown = _find_version(entries, query.integer(request, "version") or default_id)
    judged = here.entry if here and here.entry.submission_id == shown.pk else shown
    if file_name := query.text(request, "file"):
        require_code_access(request)
        return source.download(_files(shown), file_name, "This version")
    against = query.integer(request, "against")
    old = _find_version(entries, against) if against else None
    context = {
        "scope": scope,
        "name": name,
        "account": account,
        "colour": scope.colour(name),
        **(_place(scope, *here) if here else {}),
        "shown": shown,
        "library_only": judged.library_only,
        "old": old,
        "choices": _choices(entries, [shown, *filter(None, [old])]),
        "is_cut": len(versions) == _VERSIONS_LISTED and not request.GET.get("versions"),
        **(_code(request, shown, old) if may_read_code(request) else {"hides_code": True}),
        "versions": _versions_table(scope, versions, shown),
        "standings": _standings_table(scope, places),
    }
    return respond(request, "pages/implementation.html", context)


def _files(submission: Submission) -> Mapping[str, str]:
    return Document.objects.read(submission.pk).implementation.source


def _code(request: HttpRequest, shown: Submission, old: Submission | None) -> dict[str, Any]:
    files = _files(shown)
    return {
        "has_source": bool(files),
        "imported_code": shown.environment.get(IMPORTED_CODE),
        "listings": source.differences(_files(old), files) if old else source.listings(files),
        "command": commands.reproduce(request, shown, files),
    }


def _entries(scope: Scope, name: str) -> QuerySet[Entry]:
    return Entry.objects.filter(board__kernel=scope.kernel, key=key_of(name))


def _find_account(scope: Scope, name: str) -> str:
    """The one in the address, else the first to have used the name."""
    wanted = query.text(scope.request, "account")
    active = _entries(scope, name).filter(has_active_submission(entry=OuterRef("pk")))
    accounts = active.order_by("pk").values_list("account__username", flat=True)
    if found := next((account for account in accounts if wanted in (None, account)), None):
        return found
    whose = f' by "{excerpt(wanted)}"' if wanted else ""
    raise Http404(f'{excerpt(scope.kernel.name)} has no implementation "{excerpt(name)}"{whose}.')


def _find_version(entries: QuerySet[Entry], submission_id: int) -> Submission:
    runs = Submission.objects.with_names().active()
    if found := runs.filter(pk=submission_id, entry__in=entries).first():
        return found
    raise Http404(f"Submission {submission_id} is not one of this implementation's.")


def _load_versions(scope: Scope, entries: QuerySet[Entry]) -> list[_Version]:
    latest = Version.objects.filter(entry__in=entries).order_by(*NEWEST_FIRST)
    wants_all = query.choice(scope.request, "versions", ["all"]) or "export" in scope.request.GET
    candidates = read_candidates(latest[: _MOST_VERSIONS if wants_all else _VERSIONS_LISTED])
    rows = Submission.objects.with_names().in_bulk([each.submission_id for each in candidates])
    cases = load_cases([scope.kernel.pk])[scope.kernel.pk]
    versions = []
    before: dict[int, Submission] = {}
    for candidate in reversed(candidates):
        newest = rows[candidate.submission_id]
        board = newest.entry.board
        board.kernel = scope.kernel
        score = rank_loaded(board, cases, [candidate]).entries[0].score
        versions.append(_Version(newest, score, before.get(board.pk)))
        if not candidate.branch_key:
            before[board.pk] = newest
    return versions[::-1]


def _place(scope: Scope, ranking: Ranking, entry: RankedEntry, preset: str) -> dict[str, Any]:
    board = {"kernel": scope.kernel.name, **scope.naming(ranking.board)}
    badge = links.page("badge", **board, implementation=entry.implementation, account=entry.account)
    absolute = partial(links.absolute_url, scope.request)
    return {
        "ranked_entry": entry,
        "ranking": ranking,
        "score": entry.score and scope.measure.show(entry.score),
        "preset": preset,
        "board_link": links.page("board", **board, preset=preset),
        "badge": badge,
        "badge_markdown": f"[![Rank]({absolute(badge)})]({absolute(links.page('board', **board))})",
    }


def _label(submission: Submission) -> str:
    return _short(submission.source_hash or submission.commit_id, submission.pk)


def _short(version: str, submission_id: int) -> str:
    return cells.hash_cell(version).text or f"#{submission_id}"


def _choices(entries: QuerySet[Entry], chosen: Sequence[Submission]) -> list[tuple[int, str]]:
    """Each version once, however many devices ran it."""
    versions = Version.objects.filter(entry__in=entries).order_by(*NEWEST_FIRST)[:_MOST_VERSIONS]
    rows = versions.values_list("submission", "source_hash", "commit_id", "ran_at", "placed_at")
    distinct = {row[1] or row[2] or row[0]: row for row in reversed(list(rows))}
    own = [(s.pk, s.source_hash, s.commit_id, s.ran_at, s.placed_at) for s in chosen]
    distinct |= {row[1] or row[2] or row[0]: row for row in own}
    offered = sorted({*distinct.values(), *own}, key=itemgetter(4, 3, 0), reverse=True)
    return [
        (pk, f"{_short(source_hash or commit_id, pk)}, run {ran_at.date()}")
        for pk, source_hash, commit_id, ran_at, _ in offered
    ]


def _versions_table(
    scope: Scope, versions: Sequence[_Version], shown: Submission
) -> Table[_Version]:
    def address(version: Submission, against: Submission | None = None) -> str:
        changes = {"version": version.pk, "against": against.pk if against else None}
        return f"{query.changed(scope.request, changes)}#source"

    def name(version: _Version) -> Cell:
        row = version.newest
        marks = [Mark("shown", "info")] if _label(row) == _label(shown) else []
        value = row.source_hash or row.commit_id or None
        return Cell(value, _label(row), address(row), marks=marks)

    def software(version: _Version) -> str | None:
        """What else makes it a new version."""
        if version.before is None:
            return None
        changes = software_changes(version.before.environment, version.newest.environment)
        return excerpt(", ".join(changes), 200) or None

    def diff(version: _Version) -> Cell | None:
        old, new = version.before, version.newest
        is_edited = old and new.source_hash not in ("", old.source_hash)
        return Cell("Diff", href=address(new, old)) if is_edited else None

    def compare(version: _Version) -> Cell | None:
        if version.before is None:
            return None
        return Cell("Compare", href=links.compare(version.before.pk, version.newest.pk))

    columns: list[Column[_Version]] = [
        Column("version", "Version", name, css="mono"),
        Column("device", "Device", lambda v: scope.title_of(v.newest.entry.board), css="short"),
        Column(scope.measure.key, "Score", lambda v: v.score, scope.measure.show),
        Column("commit", "Commit", lambda v: commit_cell(v.newest), css="mono"),
        Column("software", "New software", software, css="prose"),
        Column("ran_at", "Last run (UTC)", lambda v: v.newest.ran_at),
        Column("submission", "Run", lambda v: cells.submission_cell(v.newest.pk)),
        Column("diff", "", diff, only="page", css="tight"),
        Column("compare", "", compare, only="page", css="tight"),
    ]
    shown_columns = cells.hide_empty(columns, versions)
    return Table("versions", "Versions", shown_columns, versions, page_size=10)


def _standings_table(scope: Scope, places: Sequence[Place]) -> Table[Place]:
    def device(place: Place) -> Cell:
        board = place.ranking.board
        href = links.board(scope.kernel.name, **scope.naming(board), preset=place.preset)
        marks = [Mark(f"{place.preset[:20]} only", "warn", "It has not run every case")]
        return Cell(scope.title_of(board), href=href, marks=marks if place.preset else ())

    columns: list[Column[Place]] = [
        Column("device", "Device", device, css="name"),
        Column("rank", "Rank", lambda p: rank_cell(p.entry), formats.count),
        Column("ranked", "Of", lambda p: len(p.ranking.ranked) or None, formats.count),
        Column(scope.measure.key, "Score", lambda p: p.entry.score, scope.measure.show),
        Column("speedup", "Speed-up", lambda p: p.entry.speedup, formats.factor),
        Column(
            "cases_won",
            "Cases won",
            lambda p: p.entry.cases_won if p.entry.rank else None,
            formats.count,
        ),
        Column("share_of_peak", "Of peak", lambda p: p.entry.share_of_peak, formats.percent),
        Column("trust", "Trust", lambda p: trust_cell(p.entry)),
        Column("reason", "Unranked because", lambda p: p.entry.reason, css="prose reason"),
    ]
    return Table("standings", "On each device", cells.hide_empty(columns, places), places)


# A kernel's rankings on all its devices at once.


def places_of(
    scope: Scope, implementation: str, account: str, known: Ranking | None = None
) -> list[Place]:
    """One for each board that the entry is on. A few queries, however many that is.

    A `known` ranking over every case saves ranking its board again.
    """
    entries = Entry.objects.filter(
        board__kernel=scope.kernel, implementation=implementation, account__username=account
    )
    own = dict(entries.values_list("board_id", "pk"))
    ready = {}
    if known and (ranked := [e for e in known.ranked if e.entry_id in own.values()]):
        ready[known.board.pk] = Place(known, ranked[0], preset="")
    cases = load_cases([scope.kernel.pk])[scope.kernel.pk]
    by_board = load_candidates(own.keys() - ready, scope.kernel.branch_key_of(scope.branch))
    candidates = [candidate for each in by_board.values() for candidate in each]
    outdated, places = load_outdated(candidates), []
    turns = load_turns(candidates)
    for board in sorted(scope.boards, key=scope.title_of):
        shown, older = by_board[board.pk], [c for c in outdated if c.board_id == board.pk]
        if board.pk in ready:
            places.append(ready[board.pk])
        elif any(candidate.entry_id == own[board.pk] for candidate in shown):
            rank_on = partial(rank_loaded, board, cases, shown, older, turns=turns)
            places.append(_widest_place(rank_on, own[board.pk]))
    return places


def _widest_place(rank_on: Callable[[Selection], Ranking], entry_id: int) -> Place:
    """If it has not run every case: on the widest preset that gives it a rank."""

    def place(preset: str) -> Place:
        ranking = rank_on(Selection(preset or None))
        return Place(ranking, next(e for e in ranking.entries if e.entry_id == entry_id), preset)

    whole = place("")
    presets = fallback_presets(replace(whole.ranking, entries=(whole.entry,)))
    return next((found for found in map(place, presets) if found.entry.rank), whole)
