"""One entry by itself: which version it shows, and its score or the reason it has none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from leaderboard.models import Board, RanksBy
from leaderboard.rankings import repeats
from leaderboard.rankings.arithmetic import geometric_mean, ratio
from leaderboard.rankings.loading import Candidate
from leaderboard.rankings.reasons import explain
from leaderboard.rankings.recent_runs import StoredCell
from leaderboard.rankings.selection import Selection, choose
from leaderboard.rankings.types import BoardCase, Cell, Standing, Trust
from zoo.results import Status
from zoo.ties import RunSpread, learn_spread, score_noise, within_noise

_STATUSES = {status.value: status for status in Status}
_SKIPPED, _UNCHECKED = Status.SKIPPED, Status.UNCHECKED


@dataclass(frozen=True)
class Terms:
    """What all entries of one ranking are judged on."""

    cases: Sequence[BoardCase]
    shares: Mapping[int, float]
    # By case id, for the cases whose formulas give it; empty on boards ranked by a rate.
    bytes_per_call: Mapping[int, float]
    peak_bytes_per_s: float | None
    spread: RunSpread = field(default_factory=RunSpread)


def terms_of(board: Board, cases: Sequence[BoardCase], selection: Selection) -> Terms:
    by_time = board.kernel.ranks_by == RanksBy.TIME
    traffic = {case.id: case.bytes_per_call for case in cases if case.bytes_per_call and by_time}
    spread = learn_spread(repeats.of_board(board))
    return Terms(*choose(cases, selection), traffic, board.device.peak_bytes_per_s, spread)


def shown_version(versions: Sequence[Candidate], terms: Terms) -> Candidate:
    """The first of the most complete: the newest that has run every case, if any has."""
    return max(versions, key=lambda v: _cases_run(v, terms)) if versions[1:] else versions[0]


def judge(versions: Sequence[Candidate], others: Sequence[Candidate], terms: Terms) -> Standing:
    """From an entry's versions, newest first, and other versions that might reproduce one."""
    shown = shown_version(versions, terms)
    cells = {case_id: as_cell(stored, terms) for case_id, stored in shown.cells.items()}
    chosen = [(case.name, cells.get(case.id)) for case in terms.cases]
    ran = [(name, cell) for name, cell in chosen if cell and cell.status is not _SKIPPED]
    is_unchecked = any(cell.status is _UNCHECKED for _, cell in ran)
    standing = Standing(
        entry_id=shown.entry_id,
        implementation=shown.implementation,
        account=shown.account,
        source_hash=shown.source_hash,
        commit_id=shown.commit_id,
        software_key=shown.software_key,
        submission_id=shown.submission_id,
        ran_at=shown.ran_at,
        on_branch=bool(shown.branch_key),
        newer_submission_id=None if shown is versions[0] else versions[0].submission_id,
        cells=cells,
        trust=Trust.UNCHECKED if is_unchecked else Trust.SELF_REPORTED,
        synchronizes=any(cell.synchronizes for _, cell in ran),
        flagged=any(cell.held for _, cell in ran),
        good_cases=tuple(name for name, cell in ran if cell.counts),
    )
    score = _score(shown, terms)
    if score is not None and len(standing.good_cases) == len(chosen):
        noise = _noise(shown, terms)
        if not is_unchecked and any(_reproduces(o, shown, score, noise, terms) for o in others):
            standing = replace(standing, trust=Trust.REPRODUCED)
        return replace(standing, score=score, noise=noise, share_of_peak=_peak(cells, terms))
    bad = [(name, cell) for name, cell in ran if not cell.counts]
    missing = [(name, cell) for name, cell in chosen if not cell or cell.status is _SKIPPED]
    return replace(
        standing,
        reason=explain(shown.refusal, bad, missing, len(chosen)) or _why_no_cases(cells),
        last_good_score=next(filter(None, (_score(v, terms) for v in versions)), None),
        failed_cases=tuple(name for name, cell in bad if cell.status is Status.FAILED),
        missing_cases=tuple(name for name, _ in missing),
    )


def _cases_run(version: Candidate, terms: Terms) -> int:
    cells = version.cells
    return sum(case_id in cells and cells[case_id].status != _SKIPPED for case_id in terms.shares)


def as_cell(stored: StoredCell, terms: Terms) -> Cell:
    submission_id, status, counts, held, waits, reason, case_id, value, noise, rate, runs = stored
    if not counts:
        value = noise = rate = None
    elif case_id in terms.bytes_per_call:
        rate = ratio(terms.bytes_per_call[case_id], value)
    return Cell._make(
        (submission_id, _STATUSES[status], counts, held, waits, reason, value, noise, rate, runs)
    )


def _score(version: Candidate, terms: Terms) -> float | None:
    """Over its good runs, whatever has happened since; None unless every case has one."""
    cells = map(version.cells.get, terms.shares)
    values = [cell.value for cell in cells if cell and cell.value]
    if not values or len(values) < len(terms.shares):
        return None
    return geometric_mean(values, list(terms.shares.values()))


def _noise(version: Candidate, terms: Terms) -> float:
    return score_noise((share, version.cells[i].noise) for i, share in terms.shares.items())


def _reproduces(
    other: Candidate, shown: Candidate, score: float, noise: float, terms: Terms
) -> bool:
    if not shown.source_hash or other.source_hash != shown.source_hash:
        return False
    if other.account == shown.account or (other_score := _score(other, terms)) is None:
        return False
    cells = (other.cells[case_id] for case_id in terms.shares)
    return all(cell.counts and cell.status == Status.PASSED for cell in cells) and within_noise(
        score, max(noise, terms.spread.margin()), other_score, _noise(other, terms)
    )


def _peak(cells: Mapping[int, Cell], terms: Terms) -> float | None:
    if not terms.peak_bytes_per_s:
        return None
    rated = [(cells[case_id].bytes_per_s or 0, share) for case_id, share in terms.shares.items()]
    rates, shares = [r for r, _ in rated if r > 0], [s for r, s in rated if r > 0]
    if not (total := sum(shares)):
        return None
    mean = geometric_mean(rates, [share / total for share in shares])
    return ratio(mean, terms.peak_bytes_per_s)


def _why_no_cases(cells: Mapping[int, Cell]) -> str:
    reason = next((cell.reason for cell in cells.values() if cell.reason), "")
    return f"No case to rank on: {reason}" if reason else "No case to rank on"
