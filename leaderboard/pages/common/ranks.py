"""A ranking's entries as tables: the ranked, and the unranked with their reasons."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from leaderboard.pages.common.scope import Scope
from leaderboard.rankings.types import BoardCase, RankedEntry, Ranking, Trust
from leaderboard.web import cells, formats, links, query
from leaderboard.web.tables import Cell, Column, Mark, Table, Tone
from zoo.stats.ties import MOST_NOISE, UNKNOWN_NOISE
from zoo.units import short_bytes

_TRUST: dict[Trust, tuple[Tone, str]] = {
    Trust.VERIFIED: ("good", "Checked and measured by a trusted worker"),
    Trust.REPRODUCED: ("good", "Another account measured the same source within noise"),
    Trust.SELF_REPORTED: ("plain", "Checked against a reference, and measured by one account"),
    Trust.UNCHECKED: ("warn", "Timed, but never compared with a reference"),
}


def best_on(
    scope: Scope, ranking: Ranking, case: BoardCase
) -> tuple[float, RankedEntry] | tuple[None, None]:
    """An entry that only lacks other cases may be the best; one that is wrong on any may not."""
    right = (entry for entry in ranking.entries if not (entry.failed_cases or entry.flagged))
    offers = [(cell.value, e) for e in right if (cell := e.cells.get(case.id)) and cell.value]
    return min(offers, key=lambda offer: scope.measure.cost(offer[0])) if offers else (None, None)


def ranks_table(scope: Scope, ranking: Ranking) -> Table[RankedEntry]:
    ranked, measure = ranking.ranked, scope.measure
    leader = ranked[0] if ranked else None
    over = f"{measure.title} over the cases" + ", each times its calls" * bool(ranking.shares.calls)

    def gap(entry: RankedEntry) -> Cell:
        if leader is None or entry is leader:
            return Cell(entry.gap, css="quiet")
        sides = {"base": f"e{leader.entry_id}", "new": f"e{entry.entry_id}"}
        href = links.page("compare", **sides, branch=scope.branch)
        return Cell(entry.gap, href=href, hint="Compare with the leader, case by case")

    def speed(entry: RankedEntry) -> Cell:
        share = 1 / entry.gap if entry.gap else 0
        return Cell(share, colour=scope.colour(entry.implementation), bar=(0, share))

    columns: list[Column[RankedEntry]] = [
        Column("rank", "Rank", rank_cell, formats.count, css="tight"),
        Column("implementation", "Implementation", lambda e: _name(scope, e), css="name"),
        Column("speed", "", speed, css="bars minor", only="page"),
        Column(
            measure.key,
            ranking.score_title,
            lambda e: Cell(e.score, css="strong"),
            measure.show,
            hint=f"{over}; {measure.direction}",
        ),
        Column("noise", "Noise", _noise, formats.percent, css="minor"),
        Column("peak_bytes", "Memory", lambda e: e.peak_bytes, short_bytes, hint="Highest peak"),
        Column("gap", "Gap", gap, formats.factor, hint="How many times slower than the leader"),
        Column("speedup", "Speed-up", _speedup, formats.factor, hint="Over the baseline"),
        Column("cases_won", "Cases won", lambda e: e.cases_won, formats.count),
        Column(
            "share_of_peak",
            "Of peak",
            lambda e: e.share_of_peak,
            formats.percent,
            hint="Share of the device's peak bandwidth",
        ),
        Column("trust", "Trust", trust_cell),
        *_provenance(ranking),
    ]
    if len(ranking.entries) == 1:
        of_rivals = ("gap", "speedup", "cases_won")
        columns = [c for c in columns if c.key != "speed"]
        columns = [replace(c, only="export") if c.key in of_rivals else c for c in columns]
    return Table(
        "ranks",
        "Ranks",
        cells.hide_empty(columns, ranked),
        ranked,
        caption=f"{_ties_caption(ranking)} {_turns_caption(ranking)}".strip(),
        empty="No entry has passed every case.",
    )


def unranked_table(scope: Scope, ranking: Ranking) -> Table[RankedEntry]:
    def rerank(entry: RankedEntry) -> Cell | None:
        if not (entry.missing_cases and entry.good_cases):
            return None
        text = f"Rank on its {formats.counted(len(entry.good_cases), 'case')}"
        return Cell(text, href=query.changed(scope.request, {"cases_of": str(entry.entry_id)}))

    columns: list[Column[RankedEntry]] = [
        Column("implementation", "Implementation", lambda e: _name(scope, e), css="name"),
        Column("reason", "Reason", lambda e: e.reason, css="prose reason"),
        Column("rerank", "", rerank, only="page"),
        Column("last_good_score", "Last good", lambda e: e.last_good_score, scope.measure.show),
        *_provenance(ranking),
    ]
    unranked = ranking.unranked
    return Table("unranked", "Unranked", cells.hide_empty(columns, unranked), unranked)


def rank_cell(entry: RankedEntry) -> Cell:
    text = f"={entry.rank}" if entry.tied else None
    hint = "Shared: within noise of each other" if entry.tied else ""
    return Cell(entry.rank, text, css="strong" if entry.rank == 1 else "quiet", hint=hint)


def _ties_caption(ranking: Ranking) -> str:
    ranked, spread = ranking.ranked, ranking.spread
    if len({(entry.account, entry.ran_at) for entry in ranked}) < 2:
        return "Entries that noise cannot tell apart share a rank." * any(e.tied for e in ranked)
    source = "assumed until an entry is run again"
    if spread.repeats:
        source = f"learnt from {formats.counted(spread.repeats, 'repeated run')}"
    return (
        "Entries that noise cannot tell apart share a rank. Between separate runs that is a gap "
        f"of up to {spread.margin():.1%}, {source}."
    )


def _turns_caption(ranking: Ranking) -> str:
    """Explains a board whose scores alone would give other ranks."""
    text = "Turns with the baseline decide who is faster than it, whatever times other runs gave."
    return text * any(e.correction != 1 and e.took_turns for e in ranking.ranked)


def _speedup(entry: RankedEntry) -> Cell:
    if not entry.speedup_margin:
        return Cell(entry.speedup)
    source = "In turns with the baseline" if entry.took_turns else "Over the baseline's score"
    return Cell(entry.speedup, hint=f"{source}; a tie reaches {entry.speedup_margin:.1%}")


def _name(scope: Scope, entry: RankedEntry) -> Cell:
    newer = f"Submission {entry.newer_submission_id} is newer, but has not run every case"
    bounded = (
        "On some cases the worker could not confirm its own time, so it may be faster than this"
    )
    failed = f"Submission {entry.failed_submission_id} failed, so the code before it is shown"
    marks = [
        (entry.is_baseline, Mark("baseline")),
        (entry.library_only and not entry.is_baseline, cells.LIBRARY_ONLY),
        (entry.on_branch, Mark("branch", "info", scope.branch or "")),
        (entry.synchronizes, cells.SYNCHRONIZES),
        (entry.flagged, cells.FLAGGED),
        (entry.newer_submission_id, Mark("older version", "plain", newer)),
        (entry.timed_by_worker, Mark("worker's times", "warn", bounded)),
        (entry.failed_submission_id, Mark("later try failed", "warn", failed)),
    ]
    return scope.entry_cell(entry, [mark for applies, mark in marks if applies])


def _noise(entry: RankedEntry) -> Cell:
    if all(cell.noise is None for cell in entry.cells.values()):
        return Cell(None, hint=f"Unknown; {UNKNOWN_NOISE:.0%} is assumed for ties")
    is_capped = entry.noise == MOST_NOISE
    return Cell(entry.noise, f"≥ {MOST_NOISE:.0%}" if is_capped else None, css="quiet")


def trust_cell(entry: RankedEntry) -> Cell:
    tone, hint = _TRUST[entry.trust]
    return Cell(entry.trust.value, tone=tone, hint=hint)


def account_column(entries: Sequence[Any]) -> Column[Any]:
    column: Column[Any] = Column("account", "Account", lambda entry: entry.account, css="short")
    return cells.hide_uniform(column, entries)


def _provenance(ranking: Ranking) -> list[Column[RankedEntry]]:
    def ran(entry: RankedEntry) -> Cell:
        day = entry.ran_at.date().isoformat()
        return Cell(entry.ran_at, day, links.submission(entry.submission_id))

    return [
        account_column(ranking.entries),
        Column("version", "Version", lambda e: e.source_hash or e.commit_id or None, only="export"),
        Column(
            "submission", "Submission", lambda e: e.submission_id, formats.number, only="export"
        ),
        Column("ran_at", "Last run", ran),
    ]
