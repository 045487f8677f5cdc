"""Spreads the pair tests over the whole GPU. For few classes that each keep hundreds of boxes."""

import math
from collections.abc import Mapping
from typing import Any

import cupy
import numpy as np

from ._launch import NmsProblem, Run, load

TUNABLES = {"WORKGROUP_SIZE": (256, 512, 1024)}

# These three are also in bitmask.cu.
_GRID_THREADS, _SPAN, _LONGEST_WINDOW = 256, 1024, 8192
_MASK_BITS = 8 * 64 * 2**20
# About what the whole GPU compares while one block fills one place of a window. Not measured.
_COMPARISONS_PER_PLACE = 80_000


def prepare(case: Any) -> Run:
    problem, module = NmsProblem(case), load("bitmask.cu")
    sort_window, select_window, mark_overlaps, resolve = map(
        module.get_function, ("sort_window", "select_window", "mark_overlaps", "resolve")
    )
    groups, longest = problem.groups, _window(problem, problem.most_kept)
    sizes = cupy.zeros(groups, np.int32)
    keys = cupy.empty((groups, longest), np.uint64)
    boxes = cupy.empty((groups, longest, 4), np.float32)
    summaries = cupy.empty((groups, math.ceil(longest / _SPAN), longest), np.uint32)
    mask = cupy.empty((groups, longest // 32, longest), np.uint32)
    threads = problem.block_size(useful_threads=problem.count)

    def run(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        common, limit = problem.arguments(inputs, outputs), problem.limit(inputs)
        window = _window(problem, limit)
        ordered = (np.int32(window), sizes, keys, boxes)
        if limit:
            if groups * problem.count**2 <= _COMPARISONS_PER_PLACE * window:
                blocks = groups * math.ceil(problem.count / 32)
                sort_window((blocks,), (_GRID_THREADS,), (*common[:3], *ordered))
            else:
                select_window((groups,), (threads,), (*common, *ordered))
            threshold = np.float32(inputs.get("iou_threshold", 0))
            mark_overlaps(
                (groups * window // 32, math.ceil(window / _SPAN)),
                (_GRID_THREADS,),
                (threshold, np.int32(window), sizes, boxes, summaries, mask),
            )
        resolve((groups,), (threads,), (*common, *ordered, summaries, mask))

    return run


def _window(problem: NmsProblem, limit: int) -> int:
    """A multiple of 32: enough if one candidate in four is kept, and no more than the mask fits."""
    wanted = math.ceil(min(problem.count, 4 * limit + 128, _LONGEST_WINDOW) / 32)
    return 32 * max(1, min(wanted, math.isqrt(_MASK_BITS // problem.groups) // 32))
