"""The one function that ranks, for pages, API and exports alike."""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from statistics import median_low

from leaderboard.models import Board, CaseState, RanksBy
from leaderboard.rankings.arithmetic import ratio
from leaderboard.rankings.judging import criteria_of, judge, noises, shown_version
from leaderboard.rankings.loading import (
    Candidate,
    by_entry,
    load_candidates,
    load_cases,
    load_outdated,
)
from leaderboard.rankings.selection import EVERY_CASE, Selection
from leaderboard.rankings.turns import Turns, load_turns
from leaderboard.rankings.types import BoardCase, RankedEntry, Ranking
from zoo.stats.scoring import Shares
from zoo.stats.ties import (
    MOST_NOISE,
    RunSpread,
    Score,
    Speedup,
    beyond_scatter,
    find_ties,
    mean_noise,
    score_noise,
    share_ranks,
    speedup_by_scores,
    speedup_in_turns,
    tie_margin,
)


def rank(board: Board, selection: Selection = EVERY_CASE, branch: str | None = None) -> Ranking:
    """A few queries, however long the history. InputError for a choice of no case.

    With a branch, an entry shows its runs on that branch in place of the default branch's.
    """
    cases = load_cases([board.kernel_id])[board.kernel_id]
    candidates = load_candidates([board.pk], board.kernel.branch_key_of(branch))[board.pk]
    return rank_loaded(board, cases, candidates, load_outdated(candidates), selection)


def rank_loaded(
    board: Board,
    cases: Sequence[BoardCase],
    candidates: Sequence[Candidate],
    outdated: Sequence[Candidate] = (),
    selection: Selection = EVERY_CASE,
    turns: Turns | None = None,
) -> Ranking:
    """A caller that ranks many boards loads the `turns` of all at once."""
    criteria = criteria_of(board, cases, selection)
    shares, by_time = criteria.shares, board.kernel.ranks_by == RanksBy.TIME
    if selection.verified_only:
        candidates = [candidate for candidate in candidates if candidate.verified]
    rivals = _rivals([*candidates, *outdated])
    judged = [
        judge(versions, rivals(shown_version(versions, criteria)), criteria)
        for versions in by_entry(candidates)
    ]
    baseline = _baseline(board, judged)
    judged = [s._replace(is_baseline=True) if s is baseline else s for s in judged]
    is_compared = baseline and (selection.per_case or (baseline.score and judged[1:]))
    turns = turns or (load_turns(candidates) if is_compared else Turns())
    scored = sorted(
        (entry for entry in judged if entry.score),
        key=lambda s: ((s.score or 0) * (1 if by_time else -1), s.implementation, s.entry_id),
    )
    unranked = sorted(
        (entry for entry in judged if not entry.score),
        key=lambda s: (-len(s.good_cases), s.implementation, s.entry_id),
    )
    if selection.best_of_account:
        firsts = {entry.account: entry for entry in reversed([*scored, *unranked])}
        scored, unranked = (
            [s for s in part if firsts[s.account] is s] for part in (scored, unranked)
        )
    pick = min if by_time else max
    on_each = zip(*(entry.values for entry in scored), strict=True)
    best = dict(zip(shares, map(pick, on_each), strict=False))
    ties = find_ties([tie_score(entry) for entry in scored], board.run_offsets())
    if baseline and selection.per_case and not criteria.cannot_tell:
        on_cases = partial(_on_cases, baseline, shares, turns, ties.spread, by_time)
        scored, unranked = list(map(on_cases, scored)), list(map(on_cases, unranked))
    places = [(tie_score(entry), entry) for entry in scored]
    if baseline and baseline.score:
        places = [_beside(baseline, s, shares, turns, ties.spread, by_time) for s in scored]
        places.sort(key=lambda place: (place[0].value, _corrected(place[1])), reverse=not by_time)
    ranks = share_ranks([score for score, _ in places], ties.spread)
    holders = Counter(ranks)
    corrected = [[value * s.correction for value in s.values] for _, s in places]
    winning = list(map(pick, zip(*corrected, strict=True)))
    ranked = [
        entry._replace(
            rank=place,
            tied=holders[place] > 1,
            gap=_gap(places[0][1], entry, by_time),
            cases_won=sum(map(operator.eq, values, winning)),
        )
        for (_, entry), place, values in zip(places, ranks, corrected, strict=True)
    ]
    return Ranking(
        board=board,
        ranks_by=board.kernel.ranks_by,
        cases=tuple(criteria.cases),
        shares=shares,
        board_cases=tuple(case for case in cases if case.state == CaseState.RANKED),
        waiting=tuple(case for case in cases if case.state == CaseState.WAITING),
        optional=tuple(case for case in cases if case.state == CaseState.OPTIONAL),
        entries=(*ranked, *unranked),
        best=best,
        spread=ties.spread,
        is_unsteady=ties.is_unsteady,
    )


def _beside(
    baseline: RankedEntry,
    entry: RankedEntry,
    shares: Shares[int],
    turns: Turns,
    spread: RunSpread,
    by_time: bool,
) -> tuple[Score, RankedEntry]:
    """What the entry is ranked on, and the entry with its speed-up.

    It is ranked on its score, unless its turns put it on another side of the baseline. Ranking
    all by speed-up would add the baseline's noise to the order of entries far ahead of it.
    """
    own, base = tie_score(entry), tie_score(baseline)
    if entry.is_baseline:
        return own, entry._replace(speedup=1.0)
    if not (by_scores := _speedup(own.value, base.value, by_time)):
        return own, entry
    pooled = Speedup(by_scores, tie_margin(own, base, spread))
    pairs = list(turns.pairs(entry, baseline, shares, by_time))
    known = [pair.baseline_noise for pair in pairs if pair.baseline_noise]
    if pairs:
        noise = max(own.noise, median_low(known or [base.noise]))
        found = speedup_in_turns([pair.gain for pair in pairs], noise)
    else:
        found = speedup_by_scores(by_scores, own, base, spread)
    if MOST_NOISE in (own.noise, base.noise) and 2 * len(known) <= len(pairs):
        sides = [mean_noise(noises(side.cells, shares)) for side in (entry, baseline)]
        found = beyond_scatter(found, sides)
    if not pairs:
        return own, entry._replace(speedup=found.ratio, speedup_margin=found.margin)
    counts = found.ratio <= pooled.ratio or all(pair.is_believed for pair in pairs)
    if not counts:
        found = Speedup(pooled.ratio, max(pooled.margin, found.margin))
    if pooled.is_tied or (pooled.ratio > 1) != (found.ratio > 1):
        value = ratio(base.value, found.ratio if by_time else 1 / found.ratio)
        own = replace(own, value=value or own.value)
    entry = entry._replace(took_turns=counts, correction=ratio(own.value, entry.score) or 1.0)
    own = base if found.is_tied else replace(own, apart_from=base)
    return own, entry._replace(speedup=found.ratio, speedup_margin=found.margin)


def _on_cases(
    baseline: RankedEntry,
    shares: Shares[int],
    turns: Turns,
    spread: RunSpread,
    by_time: bool,
    entry: RankedEntry,
) -> RankedEntry:
    """With its speed-up on each case, as if the board had no other."""
    found = {}
    for case_id in shares:
        if (own := _on_case(entry, case_id)) and (base := _on_case(baseline, case_id)):
            _, own = _beside(base, own, Shares({case_id: 1.0}), turns, spread, by_time)
            if own.speedup:
                found[case_id] = Speedup(own.speedup, own.speedup_margin)
    return entry._replace(case_speedups=found)


def _on_case(entry: RankedEntry, case_id: int) -> RankedEntry | None:
    cell = entry.cells.get(case_id)
    if entry.mismatch or entry.failed_cases or not (cell and cell.value):
        return None
    noise = score_noise([(1, cell.noise)])
    return entry._replace(score=cell.value, noise=noise, run_count=cell.run_count)


def _corrected(entry: RankedEntry) -> float:
    return (entry.score or 0) * entry.correction


def _gap(leader: RankedEntry, entry: RankedEntry, by_time: bool) -> float | None:
    """A gain that is too noisy to count has the baseline's rank, but need not be as slow."""
    gap = _speedup(_corrected(leader), _corrected(entry), by_time)
    return gap and max(gap, 1.0)


def _speedup(score: float, over: float, by_time: bool) -> float | None:
    return ratio(over, score) if by_time else ratio(score, over)


def rank_widest(ranking: Ranking, rank_on: Callable[[Selection], Ranking]) -> tuple[str, Ranking]:
    """Where no entry has run every case: the preset with most cases that has a ranking, and that.

    Otherwise no preset, and the ranking as it is.
    """
    for preset in fallback_presets(ranking):
        if (found := rank_on(Selection(preset))).ranked:
            return preset, found
    return "", ranking


def fallback_presets(ranking: Ranking) -> Iterator[str]:
    """Where no entry is ranked: the presets that some entry has passed, widest first."""
    if not ranking.ranked:
        cases = (*ranking.board_cases, *ranking.optional)
        sizes = Counter(preset for case in cases for preset in case.presets)
        right = [entry.cells for entry in ranking.entries if not entry.failed_cases]
        good = [{pk for pk, cell in cells.items() if cell.counts} for cells in right if sizes]
        for preset, _ in sizes.most_common():
            ids = {case.id for case in cases if preset in case.presets}
            if any(ids <= own for own in good):
                yield preset


def _rivals(versions: Iterable[Candidate]) -> Callable[[Candidate], list[Candidate]]:
    """For a version, the other accounts' versions of its source, which alone can reproduce it."""
    by_source = defaultdict(list)
    for version in versions:
        by_source[version.source_hash].append(version)

    @cache
    def of(source_hash: str, account: str) -> list[Candidate]:
        return [each for each in by_source[source_hash] if each.account != account]

    return lambda version: of(version.source_hash, version.account) if version.source_hash else []


def tie_score(entry: RankedEntry) -> Score:
    # A copied document says nothing of how runs differ.
    is_measured = entry.source_hash and not entry.is_copy
    return Score(
        value=entry.score or 0,
        noise=entry.noise or 0,
        # The documents of one run, or of one imported file, share their date.
        run=(entry.account, entry.ran_at),
        run_count=entry.run_count,
        version=(entry.source_hash, entry.software_key) if is_measured else None,
    )


def case_score(entry: RankedEntry, case_id: int) -> Score:
    """As `tie_score`, for one case that counts."""
    score = tie_score(_on_case(entry, case_id) or entry)
    return replace(score, value=score.value * entry.correction)


def _baseline(board: Board, judged: Sequence[RankedEntry]) -> RankedEntry | None:
    """The kernel's baseline for this kind of device; of several accounts', the oldest entry."""
    baselines, kind = board.kernel.baselines, board.device.kind
    names = [baselines.get(kind)] if kind else list(baselines.values())
    named = [entry for entry in judged if entry.implementation in names]
    return min(named, key=lambda s: (s.score is None, s.entry_id), default=None)
