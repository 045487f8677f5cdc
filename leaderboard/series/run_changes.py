"""A run's score, and how it differs from an earlier run, for lists of runs."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from leaderboard.models import Case, CaseState, RanksBy, Submission
from leaderboard.series.points import fetch
from leaderboard.series.scores import code_of, unpack
from zoo.stats.ties import learn_spread

_RUNS_AT_ONCE = 200
_LARGEST_EXPONENT = 700


@dataclass(frozen=True, kw_only=True)
class RunChange:
    # Over the ranked cases that it has or, if it has none of those, over all its own.
    score: float | None
    case_count: int
    # Whether those are all the ranked cases.
    is_whole: bool
    previous_id: int | None
    # New over old, as times, over the cases that both have. Above 1 is slower.
    ratio: float | None = None
    shared_count: int = 0
    worst_case_id: int | None = None
    worst_ratio: float | None = None
    # The largest change that the spread between the board's runs, or the entry's own, explains.
    margin: float = 0.0
    # The two ran the same source with the same libraries.
    is_same_code: bool = False

    @property
    def is_noise(self) -> bool:
        return (
            self.is_same_code
            or not self.ratio
            or max(self.ratio, 1 / self.ratio) <= 1 + self.margin
        )


def changes_of(
    runs: Sequence[Submission], previous_ids: Mapping[int, int | None]
) -> dict[int, RunChange]:
    """By submission. The runs come with their kernels and boards."""
    return dict(_changes(runs, previous_ids)) if runs else {}


def _changes(
    runs: Sequence[Submission], previous_ids: Mapping[int, int | None]
) -> Iterator[tuple[int, RunChange]]:
    ranked = defaultdict(set)
    cases = Case.objects.filter(kernel__in={r.kernel_id for r in runs}, state=CaseState.RANKED)
    for kernel_id, case_id in fetch(cases.values_list("kernel", "pk")):
        ranked[kernel_id].add(case_id)
    boards = {run.entry.board_id: run.entry.board for run in runs}
    margins = {pk: learn_spread(board.run_offsets()).chance for pk, board in boards.items()}
    for start in range(0, len(runs), _RUNS_AT_ONCE):
        batch = runs[start : start + _RUNS_AT_ONCE]
        values, codes = _read({pk for r in batch for pk in (r.pk, previous_ids.get(r.pk)) if pk})
        for run in batch:
            own, previous_id = values[run.pk], previous_ids.get(run.pk)
            counted = ranked[run.kernel_id].intersection(own)
            logs = {pk: math.log(own[pk]) for pk in sorted(counted or own)}
            sign, old = 1 if run.kernel.ranks_by == RanksBy.TIME else -1, values[previous_id or 0]
            steps = {pk: sign * (log - math.log(old[pk])) for pk, log in logs.items() if pk in old}
            jumps = run.entry.board.summary.get("noise", {})
            worst = max(steps, key=steps.__getitem__, default=None)
            change = RunChange(
                score=_mean(list(logs.values())),
                case_count=len(logs),
                is_whole=counted == ranked[run.kernel_id],
                previous_id=previous_id,
                ratio=_mean(list(steps.values())),
                shared_count=len(steps),
                worst_case_id=worst,
                worst_ratio=_mean([] if worst is None else [steps[worst]]),
                margin=max(margins[run.entry.board_id], jumps.get(str(run.entry_id), 0)),
                is_same_code=bool(codes.get(run.pk))
                and codes[run.pk] == codes.get(previous_id or 0),
            )
            yield run.pk, change


def _read(ids: Collection[int]) -> tuple[dict[int, dict[int, float]], dict[int, object]]:
    """By submission: its values by case, and what stands for its code."""
    runs = Submission.objects.filter(pk__in=ids, run_values__isnull=False)
    columns = ("pk", "run_values__packed", "source_hash", "commit_id", "dirty", "software_key")
    rows = fetch(runs.values_list(*columns))
    values = defaultdict(dict, {pk: unpack(packed) for pk, packed, *_ in rows})
    return values, {pk: code_of(*version) for pk, _, *version in rows}


def _mean(logs: Sequence[float]) -> float | None:
    if not logs:
        return None
    return math.exp(max(min(math.fsum(logs) / len(logs), _LARGEST_EXPONENT), -_LARGEST_EXPONENT))
