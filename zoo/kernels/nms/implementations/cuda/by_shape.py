"""Picks one of the three designs by shape alone. Its thresholds are reasoned, not measured."""

from typing import Any

from . import argmax, bitmask, select_tile
from ._launch import Run

TUNABLES = select_tile.TUNABLES


def prepare(case: Any) -> Run:
    batches, classes, count = case.inputs["scores"].shape
    groups = max(batches * classes, 1)
    # The limit is data, but the output has room for it in every group.
    limit = min(count, case.outputs["selected_indices"].shape[0] // groups)
    # About eight rounds of arg-max cost what selecting, sorting and one tile do.
    if limit <= 8:
        return argmax.prepare(case)
    # From there, one block's limit**2 pair tests outweigh two more launches. The mask tests several
    # times as many pairs, which pays only while most multiprocessors would otherwise be idle.
    if limit >= 384 and groups <= 16:
        return bitmask.prepare(case)
    return select_tile.prepare(case)
