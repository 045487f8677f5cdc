"""The least time that a case can take on a device, and what sets it."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median
from typing import Literal

from leaderboard.models import Board, Submission
from zoo.ceilings import Ceilings, dtypes_for

_RUNS_READ = 30

Limit = Literal["launch", "memory", "arithmetic"]


@dataclass(frozen=True)
class Bound:
    limit: Limit
    time_s: float
    # Whose matrix product it was held against; empty for a case that counts no operations.
    dtype: str


def measured_ceilings(board: Board) -> Ceilings | None:
    """Medians over its newest runs, so that one run on a busy machine moves nothing."""
    runs = Submission.objects.active().filter(kernel=board.kernel_id, entry__board=board)
    figures = defaultdict(set)
    for facts in runs.order_by("-pk").values_list("device_facts", flat=True)[:_RUNS_READ]:
        if found := Ceilings.from_properties(facts.get("properties", {})):
            for name, value in found.properties().items():
                # The documents of one run hold one and the same measurement.
                figures[name].add(float(value))
    return Ceilings.from_properties({name: median(values) for name, values in figures.items()})


def bound_of(
    ceilings: Ceilings, dtype: str, bytes_per_call: float | None, flops_per_call: float | None
) -> Bound | None:
    """None unless all three times are known: the missing one might be the longest."""
    products = ceilings.matmul_flops_per_s
    used = next((d for d in dtypes_for(dtype) if d in products), "") if flops_per_call else ""
    if bytes_per_call is None or flops_per_call is None or (flops_per_call and not used):
        return None
    times_s: dict[Limit, float] = {
        "launch": ceilings.launch_s,
        "memory": bytes_per_call / ceilings.copy_bytes_per_s,
        "arithmetic": flops_per_call and flops_per_call / products[used],
    }
    limit = max(times_s, key=times_s.__getitem__)
    return Bound(limit, times_s[limit], used)
