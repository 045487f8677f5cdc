"""From measurements to rows of results: rates, and whether each may earn a rank."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from leaderboard.ingest.case_matching import KnownCase
from leaderboard.ingest.kernel_folders import has_reference
from leaderboard.ingest.measurements import Measurement, shorten
from leaderboard.models import Kernel, RanksBy, Result, RunValues
from leaderboard.models.bulk import insert_large, insert_rows
from leaderboard.rankings.arithmetic import l2_bytes_of, memory_rate, ratio
from leaderboard.series import scores
from zoo import results
from zoo.results import Status
from zoo.units import Hint, short_duration, short_value

_TIME, _BYTES, _FLOPS = RanksBy.TIME.value, RanksBy.BYTES.value, RanksBy.FLOPS.value
_MISMATCH = "checked against another reference or tolerance than the server's"
# An honest call can come under the floor: that is measured once, perhaps at a slow moment, and a
# GPU's clock reads whole ticks of up to half of it. Neither makes for a factor of ten.
_LEAST_SHARE_OF_FLOOR = 0.1


class ResultRow(NamedTuple):
    """The columns of Result, apart from its submission."""

    case_id: int
    status: str
    counts: bool
    held: bool
    synchronizes: bool
    value: float | None
    time_s: float | None
    bytes_per_s: float | None
    flops_per_s: float | None
    peak_bytes: float | None
    noise: float | None
    sample_count: int | None
    max_abs_err: float | None
    max_rel_err: float | None
    reason: str
    quantiles: bytes


def derive_rows(
    kernel: Kernel,
    head: results.RunResult,
    device_peak_bytes_per_s: float | None,
    measured: Sequence[Measurement],
    cases: Sequence[KnownCase],
    mismatch: str = "",
) -> list[ResultRow]:
    """`device_peak_bytes_per_s` is an admin's, and never what another upload has said."""
    peak = device_peak_bytes_per_s or head.device.peak_bytes_per_s
    refusal = "" if head.accept and head.build_ok else shorten(head.accept_reason)
    refusal, l2_bytes = _MISMATCH if mismatch else refusal, l2_bytes_of(head.device.properties)
    return [
        _derive(kernel, item, case, peak, l2_bytes, refusal)
        for item, case in zip(measured, cases, strict=True)
    ]


def tally(rows: Sequence[ResultRow]) -> dict[str, int]:
    """The counts that a Submission holds."""
    statuses = Counter(row.status for row in rows)
    return {
        "case_count": len(rows),
        "held_count": sum(row.held for row in rows),
        **{f"{status}_count": statuses[status] for status in Status},
    }


def insert_results(submission_id: int, rows: Sequence[ResultRow]) -> None:
    columns = ("submission_id", *ResultRow._fields)
    insert_rows(Result, columns, ((submission_id, *row) for row in rows))
    packed = scores.pack((row.case_id, row.value) for row in rows if row.counts and row.value)
    insert_large(RunValues(submission_id=submission_id, packed=packed))


def _derive(
    kernel: Kernel,
    item: Measurement,
    case: KnownCase,
    peak: float | None,
    l2_bytes: float,
    refusal: str,
) -> ResultRow:
    values = {} if item.status is Status.SKIPPED else dict(item.values)
    time_s = values.get(_TIME)
    for kind, amount in ((_BYTES, case.bytes_per_call), (_FLOPS, case.flops_per_call)):
        if amount is not None and (rate := ratio(amount, time_s)) is not None:
            values[kind] = rate
    value = values.get(kernel.ranks_by)
    is_offered = item.status in (Status.PASSED, Status.UNCHECKED)
    to_memory = memory_rate(values.get(_BYTES), time_s, case.output_bytes, l2_bytes)
    doubt = _doubt(kernel, item, value, to_memory, peak) if is_offered else ""
    reason = (doubt or refusal or _shortfall(kernel, item, value)) if is_offered else item.reason
    return ResultRow(
        case.id,
        item.status.value,
        is_offered and not reason,
        bool(doubt),
        item.synchronizes,
        value,
        time_s,
        values.get(_BYTES),
        values.get(_FLOPS),
        item.peak_bytes,
        item.noise,
        item.sample_count,
        item.max_abs_err,
        item.max_rel_err,
        reason,
        item.quantiles,
    )


def _doubt(
    kernel: Kernel,
    item: Measurement,
    value: float | None,
    bytes_per_s: float | None,
    peak: float | None,
) -> str:
    if value is not None and value <= 0:
        return "a time of zero" if kernel.ranks_by == _TIME else "a rate of zero or less"
    if 0 < (time_s := item.values.get(_TIME, 0)) < _LEAST_SHARE_OF_FLOOR * item.floor_s:
        claimed, floor = short_duration(time_s), short_duration(item.floor_s)
        return f"a time of {claimed}, where an empty call took {floor}"
    if peak and bytes_per_s and bytes_per_s > peak:
        reached, limit = (short_value(rate, Hint.BYTE_RATE) for rate in (bytes_per_s, peak))
        return f"{reached} beats the device's peak bandwidth of {limit}"
    return ""


def _shortfall(kernel: Kernel, item: Measurement, value: float | None) -> str:
    if value is None:
        wanted = {"": "time or rate", _TIME: "time"}.get(kernel.ranks_by)
        return f"no {wanted or f'rate of {kernel.ranks_by}'} among its metrics"
    if item.status is Status.UNCHECKED and has_reference(kernel):
        return "not checked against the kernel's reference"
    return ""
