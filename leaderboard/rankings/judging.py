"""One entry by itself: which version it shows, and its score or the reason it has none."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_low

from leaderboard.models import Board, CaseState, Mismatch, RanksBy
from leaderboard.models.versions import CaseSummary, has_failed
from leaderboard.rankings.arithmetic import (
    l2_bytes_of,
    memory_rate,
    ratio,
    share_of_peak,
)
from leaderboard.rankings.loading import Candidate
from leaderboard.rankings.selection import Selection, choose
from leaderboard.rankings.types import BoardCase, RankedEntry, Trust
from zoo.errors import some_of
from zoo.paths import program_name
from zoo.results import CANNOT_TELL, Status
from zoo.stats.scoring import Shares, geometric_mean
from zoo.stats.ties import RunSpread, learn_spread, score_noise, within_noise

_SKIPPED, _UNCHECKED = Status.SKIPPED, Status.UNCHECKED


@dataclass(frozen=True)
class RankingCriteria:
    """What all entries of one ranking are judged on."""

    cases: Sequence[BoardCase]
    shares: Shares[int]
    # By case id, for the cases whose formulas give it; empty on boards ranked by a rate.
    bytes_per_call: Mapping[int, float]
    peak_bytes_per_s: float | None
    spread: RunSpread = field(default_factory=RunSpread)
    # The board's ranked cases that are not chosen. A wrong answer on one of them still counts.
    left_out: Sequence[BoardCase] = ()
    # Whether the peak is an admin's, which counts before that of an entry's own document.
    is_peak_set: bool = False
    l2_bytes: float = 0
    by_time: bool = True
    # As the kernel's folder states it. No entry then has a rank.
    cannot_tell: str = ""
    recheck_command: str = ""
    # By the id of each optional case: a preset that runs it.
    presets: Mapping[int, str] = field(default_factory=dict)


def criteria_of(board: Board, cases: Sequence[BoardCase], selection: Selection) -> RankingCriteria:
    by_time = board.kernel.ranks_by == RanksBy.TIME
    traffic = {case.id: case.bytes_per_call for case in cases if case.bytes_per_call and by_time}
    spread = learn_spread(board.run_offsets())
    chosen, shares = choose(cases, selection, by_time)
    left_out = [c for c in cases if c.state == CaseState.RANKED and c.id not in shares]
    peak, is_set = board.device.peak_bytes_per_s, board.device.is_set_by_admin("peak_bytes_per_s")
    return RankingCriteria(
        *(chosen, shares, traffic, peak, spread, left_out, is_set),
        l2_bytes=l2_bytes_of(board.device.properties),
        by_time=by_time,
        cannot_tell=board.kernel.cannot_tell,
        recheck_command=recheck_command(board.kernel.name, board.device.kind),
        presets={c.id: c.presets[0] for c in cases if c.state == CaseState.OPTIONAL and c.presets},
    )


def shown_version(versions: Sequence[Candidate], criteria: RankingCriteria) -> Candidate:
    """The first of the most complete: the newest that has run every case, if any has."""
    versions = _without_failed_tries(versions)
    return max(versions, key=lambda v: _cases_run(v, criteria)) if versions[1:] else versions[0]


def _without_failed_tries(versions: Sequence[Candidate]) -> Sequence[Candidate]:
    """Unless none has passed. A failure that was uploaded stays, as it is a project's own state."""
    others = [version for version in versions if not version.is_failed_try]
    if len(others) == len(versions) or all(has_failed(version.cells) for version in others):
        return versions
    return others


def judge(
    versions: Sequence[Candidate], others: Sequence[Candidate], criteria: RankingCriteria
) -> RankedEntry:
    """From an entry's versions, newest first, and other versions that might reproduce one."""
    latest, versions = versions[0], _without_failed_tries(versions)
    shown = shown_version(versions, criteria)
    cells = {case_id: as_cell(stored, criteria) for case_id, stored in shown.cells.items()}
    chosen = [(case, cells.get(case.id)) for case in criteria.cases]
    ran = [(case, cell) for case, cell in chosen if cell and cell.status is not _SKIPPED]
    is_unchecked = any(cell.status is _UNCHECKED for _, cell in ran)
    trust = Trust.VERIFIED if shown.verified else Trust.SELF_REPORTED
    entry = RankedEntry(
        entry_id=shown.entry_id,
        implementation=shown.implementation,
        account=shown.account,
        source_hash=shown.source_hash,
        commit_id=shown.commit_id,
        software_key=shown.software_key,
        is_copy=shown.is_copy,
        submission_id=shown.submission_id,
        ran_at=shown.ran_at,
        on_branch=bool(shown.branch_key),
        newer_submission_id=None if shown is versions[0] else versions[0].submission_id,
        timed_by_worker=shown.timed_by_worker,
        library_only=shown.library_only,
        failed_submission_id=None if latest is versions[0] else latest.submission_id,
        cells=cells,
        trust=Trust.UNCHECKED if is_unchecked else trust,
        synchronizes=any(cell.synchronizes for _, cell in ran),
        flagged=any(cell.held for _, cell in ran),
        good_cases=tuple(case.name for case, cell in ran if cell.counts),
    )
    if shown.mismatch:
        preset = min((criteria.presets.get(case_id, "") for case_id in cells), default="")
        reason = explain_mismatch(shown.mismatch, criteria.recheck_command, preset)
        return entry._replace(reason=reason, mismatch=shown.mismatch)
    score = None if criteria.cannot_tell else _score(shown, criteria)
    wrong = _failures_left_out(versions, shown, criteria)
    if score is not None and len(entry.good_cases) == len(chosen) and not wrong:
        noise = _noise(shown, criteria)
        rivals = others if entry.trust is Trust.SELF_REPORTED else ()
        if any(_reproduces(other, shown, score, noise, criteria) for other in rivals):
            entry = entry._replace(trust=Trust.REPRODUCED)
        sizes = [cell.peak_bytes for _, cell in ran if cell.peak_bytes is not None]
        return entry._replace(
            score=score,
            noise=noise,
            share_of_peak=_peak(shown, cells, criteria),
            peak_bytes=max(sizes) if len(sizes) == len(ran) else None,
            values=tuple([cell.value or 0 for _, cell in ran]),
            run_count=median_low([cell.run_count for _, cell in ran]),
        )
    bad = [*((case, cell) for case, cell in ran if not cell.counts), *wrong]
    missing = [(case, cell) for case, cell in chosen if not cell or cell.status is _SKIPPED]
    reason = explain(shown.refusal, bad, missing, len(chosen))
    if criteria.cannot_tell and not bad:
        reason = f"{CANNOT_TELL.capitalize()}: {criteria.cannot_tell}"
    return entry._replace(
        reason=reason or _why_no_cases(cells),
        last_good_score=next(filter(None, (_score(v, criteria) for v in versions)), None),
        failed_cases=tuple(case.name for case, cell in bad if cell.status is Status.FAILED),
        missing_cases=tuple(case.name for case, _ in missing),
    )


def _failures_left_out(
    versions: Sequence[Candidate], shown: Candidate, criteria: RankingCriteria
) -> list[tuple[BoardCase, CaseSummary]]:
    """By the version shown or, for a case that it has not run, by the latest one that has."""
    failures = []
    for case in criteria.left_out:
        cells = (version.cells.get(case.id) for version in (shown, *versions))
        cell = next((cell for cell in cells if cell and cell.status is not _SKIPPED), None)
        if cell and cell.status is Status.FAILED:
            failures.append((case, cell))
    return failures


def _cases_run(version: Candidate, criteria: RankingCriteria) -> int:
    cells = version.cells
    return sum(
        case_id in cells and cells[case_id].status != _SKIPPED for case_id in criteria.shares
    )


def as_cell(stored: CaseSummary, criteria: RankingCriteria) -> CaseSummary:
    """As a ranking shows it: no figures unless the latest run counts, and rates by the formulas."""
    if not stored.counts:
        return stored._replace(value=None, noise=None, bytes_per_s=None, peak_bytes=None)
    traffic = criteria.bytes_per_call.get(stored.case_id)
    if traffic is not None and (rate := ratio(traffic, stored.value)) != stored.bytes_per_s:
        return stored._replace(bytes_per_s=rate)
    return stored


def _score(version: Candidate, criteria: RankingCriteria) -> float | None:
    """Over its good runs, whatever has happened since; None unless every case has one."""
    cells = map(version.cells.get, criteria.shares)
    values = [cell.value for cell in cells if cell and cell.value]
    if not values or len(values) < len(criteria.shares):
        return None
    return criteria.shares.score(values)


def _noise(version: Candidate, criteria: RankingCriteria) -> float:
    return score_noise(noises(version.cells, criteria.shares))


def noises(
    cells: Mapping[int, CaseSummary], shares: Shares[int]
) -> Iterable[tuple[float, float | None]]:
    """Each chosen case's part of the score, and its noise. Every one has a value."""
    own = [cells[case_id] for case_id in shares]
    parts = shares.parts([cell.value or 1 for cell in own])
    return zip(parts, [cell.noise for cell in own], strict=True)


def _reproduces(
    other: Candidate, shown: Candidate, score: float, noise: float, criteria: RankingCriteria
) -> bool:
    if not shown.source_hash or other.source_hash != shown.source_hash:
        return False
    if other.is_copy or shown.is_copy:
        return False
    if other.account == shown.account or (other_score := _score(other, criteria)) is None:
        return False
    cells = (other.cells[case_id] for case_id in criteria.shares)
    return all(cell.counts and cell.status == Status.PASSED for cell in cells) and within_noise(
        score, max(noise, criteria.spread.margin()), other_score, _noise(other, criteria)
    )


def _peak(
    shown: Candidate, cells: Mapping[int, CaseSummary], criteria: RankingCriteria
) -> float | None:
    own = None if criteria.is_peak_set else shown.peak_bytes_per_s
    if not (peak := own or criteria.peak_bytes_per_s):
        return None
    l2_bytes, rated = shown.l2_bytes or criteria.l2_bytes, []
    for case, (part, _) in zip(criteria.cases, noises(cells, criteria.shares), strict=True):
        rate = cells[case.id].bytes_per_s
        time_s = cells[case.id].value if criteria.by_time else ratio(case.bytes_per_call, rate)
        to_memory = memory_rate(rate, time_s, case.output_bytes, l2_bytes)
        rated.append((to_memory or 0, part))
    rates, shares = [r for r, _ in rated if r > 0], [s for r, s in rated if r > 0]
    if not (total := sum(shares)):
        return None
    mean = geometric_mean(rates, [share / total for share in shares])
    return share_of_peak(mean, peak)


def _why_no_cases(cells: Mapping[int, CaseSummary]) -> str:
    reason = next((cell.reason for cell in cells.values() if cell.reason), "")
    return f"No case to rank on: {reason}" if reason else "No case to rank on"


def recheck_command(kernel: str, device_kind: str) -> str:
    device = ["--device", device_kind] if device_kind else []
    return shlex.join([program_name(), "run_benchmarks", "--kernel", kernel, *device, "--stale"])


def explain_mismatch(mismatch: str, command: str, preset: str) -> str:
    command += f" --preset {shlex.quote(preset)}" * bool(preset)
    run = f"run `{command}`, with `--implementation FILE` for a file of your own"
    if mismatch == Mismatch.EARLIER:
        return (
            "Checked before the kernel's reference, generators or tolerances were edited. "
            f"To check it again, {run}"
        )
    return (
        "Checked against a copy of the kernel's folder that differs from the server's. "
        f"Take the server's reference, generators and tolerances, and {run}"
    )


def explain(
    refusal: str,
    bad: Sequence[tuple[BoardCase, CaseSummary]],
    missing: Sequence[tuple[BoardCase, CaseSummary | None]],
    case_count: int,
) -> str:
    parts = [f"Not accepted by its runner: {refusal}"] if refusal else []
    # A wrong answer matters more than a doubtful time.
    own = sorted(
        ((case.label or case.name, cell) for case, cell in bad if cell.reason != refusal),
        key=lambda pair: (pair[1].status is not Status.FAILED, not pair[1].held),
    )
    if own:
        first = own[0][1]
        alike = [name for name, cell in own if _verdict(cell) == _verdict(first)]
        parts.append(f"{_verdict(first)} {some_of(alike)}: {first.reason}")
    if missing:
        skip = next((f" (skipped: {cell.reason})" for _, cell in missing if cell), "")
        names = some_of([case.label or case.name for case, _ in missing])
        parts.append(f"Lacks {len(missing):,} of {case_count:,} cases: {names}{skip}")
    return ". ".join(parts)


def _verdict(cell: CaseSummary) -> str:
    if cell.status is Status.FAILED:
        return "Failed"
    if cell.held:
        return "Held off the board on"
    return "Not accepted on" if cell.status is Status.NOT_ACCEPTED else "Not ranked on"
