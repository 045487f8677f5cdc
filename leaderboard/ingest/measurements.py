"""What the server keeps of each case of a document. This needs no database, so no lock."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from leaderboard.models import RanksBy
from leaderboard.series import quantiles
from zoo.errors import excerpt, first_line
from zoo.metrics import (
    SAMPLE_COUNT,
    TIME,
    TIMED_BY_WORKER,
    Metric,
    find_rate,
    is_bare_unit,
    lacks_time_unit,
    quantity_of,
    time_candidates,
)
from zoo.results import CANNOT_TELL, CaseResult, Status
from zoo.units import Hint

MAX_REASON_LENGTH = 400
_MAX_SAMPLE_COUNT = 2**31 - 1


class Measurement(NamedTuple):
    name: str
    fingerprint: str | None
    label: str
    axes_json: str
    status: Status
    reason: str
    # By the values of RanksBy: the time and each kind of rate that the case states.
    values: Mapping[str, float]
    noise: float | None
    sample_count: int | None
    max_abs_err: float | None
    max_rel_err: float | None
    synchronizes: bool
    quantiles: bytes
    # The name of a metric that would be the time if it had a unit.
    unitless_time: str | None
    # Where no metric is a time: one that is named by a unit alone.
    bare_unit: str | None = None
    # Where several metrics could be the time: their names, and first the one that was taken.
    time_candidates: Sequence[str] = ()
    # Why the problem cannot tell right from wrong, if its runner says so.
    cannot_tell: str = ""
    # What an empty call took, by the same clock.
    floor_s: float = 0.0
    timed_by_worker: bool = False
    peak_bytes: float | None = None


def measure(case: CaseResult) -> Measurement:
    stated = {metric.name: metric.value for metric in case.metrics}
    values = _rates(case.metrics)
    unitless = bare = None
    if (time_s := case.time_s) is not None:
        values[RanksBy.TIME] = time_s
    else:
        unitless = next((m.name for m in case.metrics if lacks_time_unit(m)), None)
        bare = next((m.name for m in case.metrics if is_bare_unit(m)), None)
    count = stated.get(SAMPLE_COUNT, len(case.samples) or -1)
    status = case.status
    is_fine = status in (Status.PASSED, Status.UNCHECKED)
    return Measurement(
        name=case.id,
        fingerprint=case.fingerprint,
        label=case.label or "",
        axes_json=json.dumps(case.axes) if case.axes else "{}",
        status=status,
        reason="" if is_fine else shorten(case.error or case.accept_reason),
        values=values,
        noise=case.noise,
        sample_count=int(count) if 0 <= count <= _MAX_SAMPLE_COUNT else None,
        max_abs_err=case.max_abs_err,
        max_rel_err=case.max_rel_err,
        synchronizes=bool(stated.get("synchronizes")),
        quantiles=quantiles.pack(sorted(case.samples)),
        unitless_time=unitless and excerpt(unitless),
        bare_unit=bare and excerpt(bare),
        time_candidates=() if TIME in stated else time_candidates(case.metrics),
        cannot_tell=_why_it_cannot_tell(case),
        floor_s=stated.get("floor_s", 0.0),
        timed_by_worker=bool(stated.get(TIMED_BY_WORKER)),
        peak_bytes=case.peak_bytes,
    )


def _why_it_cannot_tell(case: CaseResult) -> str:
    if case.status is not Status.NOT_ACCEPTED or case.accept_reason != CANNOT_TELL:
        return ""
    return shorten((case.error or "").removeprefix(f"{CANNOT_TELL}: ")) or "its run gives no cause"


def ranking_kind(measured: Sequence[Measurement]) -> RanksBy | None:
    """What a kernel ranks by if these are its first: their time, or else their rate."""
    ran = [item for item in measured if item.status not in (Status.SKIPPED, Status.FAILED)]
    stated = [kind for kind in RanksBy if any(kind in item.values for item in ran)]
    # Some tools write a time of zero where they measured only a rate.
    usable = [kind for kind in stated if any(item.values.get(kind, 0) > 0 for item in ran)]
    return next(iter(usable or stated), None)


def shorten(reason: str) -> str:
    """Anyone may read it, and a log quotes source. The document keeps all of it."""
    reason = first_line(reason)
    return reason if len(reason) <= MAX_REASON_LENGTH else f"{reason[:MAX_REASON_LENGTH]}…"


def _rates(metrics: Sequence[Metric]) -> dict[str, float]:
    by_kind: dict[str, list[Metric]] = {}
    for metric in metrics:
        # Units stand at a name's end; the cut bounds what the cache can hold.
        if kind := _kind_of_rate(metric.name[-200:], metric.hint):
            by_kind.setdefault(kind, []).append(metric)
    return {kind: rate.value for kind, found in by_kind.items() if (rate := find_rate(found))}


@lru_cache(maxsize=1024)
def _kind_of_rate(name: str, hint: Hint | None) -> RanksBy | None:
    unit = quantity_of(Metric(name, 1.0, hint))
    if unit.hint is Hint.ITEM_RATE:
        return RanksBy.FLOPS if unit.counts_flops else RanksBy.ITEMS
    return RanksBy.BYTES if unit.hint is Hint.BYTE_RATE else None
