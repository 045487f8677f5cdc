"""What an uploader should know about a document that was stored."""

from collections.abc import Iterator, Sequence

from leaderboard.ingest.case_matching import KnownCase
from leaderboard.ingest.measurements import Measurement
from leaderboard.ingest.result_rows import ResultRow
from leaderboard.models import CaseState, Kernel, RanksBy, Submission
from zoo.errors import excerpt, some_of
from zoo.results import Status


def find_warnings(
    kernel: Kernel,
    submission: Submission,
    measured: Sequence[Measurement],
    cases: Sequence[KnownCase],
    rows: Sequence[ResultRow],
) -> Iterator[str]:
    ran = [
        (item, case, row)
        for item, case, row in zip(measured, cases, rows, strict=True)
        if item.status is not Status.SKIPPED
    ]
    if not (submission.accept and submission.build_ok):
        why = excerpt(submission.accept_reason, 200)
        yield f"It earns no rank, as overall.accept or overall.build_ok is false: {why}"
    if waiting := [case.name for _, case, _ in ran if case.state == CaseState.WAITING]:
        yield (
            f"New or edited, so stored but waiting until the kernel's owner promotes them: "
            f"{some_of(waiting)}. `kernel-zoo promote_cases --kernel {excerpt(kernel.name)}` does."
        )
    if retired := [case.name for _, case, _ in ran if case.state == CaseState.RETIRED]:
        yield f"Replaced or removed, so stored but no longer ranked: {some_of(retired)}."
    if held := [(case.name, row.reason) for _, case, row in ran if row.held]:
        yield f"Held off the board for {held[0][1]}: {some_of([name for name, _ in held])}."
    unchecked = [case.name for item, case, _ in ran if item.status is Status.UNCHECKED]
    if unchecked and kernel.defined:
        yield f"Unchecked, which earns no rank on a kernel with a reference: {some_of(unchecked)}."
    offered = [(i, row) for i, _, row in ran if i.status in (Status.PASSED, Status.UNCHECKED)]
    yield from _unit_warnings(kernel, offered)


def _unit_warnings(
    kernel: Kernel, offered: Sequence[tuple[Measurement, ResultRow]]
) -> Iterator[str]:
    if unitless := next((item.unitless_time for item, _ in offered if item.unitless_time), None):
        yield (
            f'The metric "{unitless}" has no unit, so it is stored but not read as a time. Name it '
            f'with one, as in "{unitless}_ms" or "{unitless}_us", or give it the hint "duration".'
        )
    if bare := [item.name for item, row in offered if row.value is None and not item.unitless_time]:
        wanted = {
            "": "time or rate, such as latency_ms or gflops",
            RanksBy.TIME: "time, such as latency_ms",
            RanksBy.FLOPS: "rate of operations, such as gflops",
            RanksBy.BYTES: "rate of bytes, such as gbps",
            RanksBy.ITEMS: "rate of items, such as items_per_s",
        }[kernel.ranks_by]
        yield f"Not ranked, as no metric is a {wanted}: {some_of(bare)}."
