"""The host side that the CUDA designs share: their source, workspace, block size and arguments."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import cupy
import numpy as np

Run = Callable[[Mapping[str, Any], Mapping[str, Any]], None]

BLOCK_SIZES = (32, 64, 128, 256, 512, 1024)

# Mirrors `Settings` in _candidates.cuh.
_SETTINGS = np.dtype(
    [("padding", np.int64)]
    + [(name, np.int32) for name in ("index_bytes", "rows", "groups", "classes", "count", "limit")]
    + [("centred", np.int32), ("has_score_threshold", np.int32)]
    + [("iou_threshold", np.float32), ("score_threshold", np.float32)]
)


@cache
def load(file_name: str) -> Any:
    """One build serves every shape, as sizes are arguments."""
    return cupy.RawModule(code=_with_headers(file_name, set()))


def _with_headers(file_name: str, pasted: set[str]) -> str:
    """Headers are pasted in because CuPy's cache would miss an edit to one found through -I."""
    pasted.add(file_name)
    lines = [f'#line 1 "{file_name}"']
    for number, line in enumerate(Path(__file__).with_name(file_name).read_text().splitlines(), 1):
        if included := re.fullmatch(r'#include "(.+)"', line):
            if included[1] not in pasted:
                lines.append(_with_headers(included[1], pasted))
            lines.append(f'#line {number + 1} "{file_name}"')
        else:
            lines.append("" if line == "#pragma once" else line)
    return "\n".join(lines) + "\n"


class NmsProblem:
    """A case's sizes and workspace. A group is one class of one image, and gets one block."""

    def __init__(self, case: Any) -> None:
        batches, classes, self.count = case.inputs["scores"].shape
        output = case.outputs["selected_indices"]
        # With nothing to select from, one block still has the output to pad.
        self.groups = max(batches * classes, 1)
        self.most_kept = min(self.count, output.shape[0]) if batches * classes else 0
        self._tunables = case.tunables
        self._workspace = cupy.zeros(2 + self.groups * (1 + self.most_kept), np.int32)
        self._fixed = {
            "padding": np.iinfo(output.dtype).max,
            "index_bytes": output.dtype.itemsize,
            "rows": output.shape[0],
            "groups": self.groups,
            "classes": max(classes, 1),
            "count": self.count if self.most_kept else 0,
            "centred": case.attrs.get("center_point_box", 0),
        }

    def block_size(self, useful_threads: int) -> int:
        """The case's WORKGROUP_SIZE, or else a size at which all blocks can run at once."""
        if (asked := self._tunables.get("WORKGROUP_SIZE")) is not None:
            if asked not in BLOCK_SIZES:
                raise NotImplementedError(f"WORKGROUP_SIZE is {asked!r}, not one of {BLOCK_SIZES}")
            return int(asked)
        # At 64 registers a thread, a multiprocessor holds 1,024 threads.
        per_multiprocessor = -(-self.groups // cupy.cuda.Device().attributes["MultiProcessorCount"])
        fitting = [size for size in BLOCK_SIZES if size <= max(1024 // per_multiprocessor, 256)]
        return next((size for size in fitting if size >= useful_threads), fitting[-1])

    def limit(self, inputs: Mapping[str, Any]) -> int:
        if np.isnan(inputs.get("score_threshold", 0)):
            return 0
        return int(max(0, min(int(inputs.get("max_output_boxes_per_class", 0)), self.most_kept)))

    def arguments(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> tuple[Any, ...]:
        """Settings, boxes, scores, selected, workspace. CuPy passes a one-item array by value."""
        values = self._fixed | {
            "limit": self.limit(inputs),
            "has_score_threshold": "score_threshold" in inputs,
            "iou_threshold": inputs.get("iou_threshold", 0),
            "score_threshold": inputs.get("score_threshold", -np.inf),
        }
        settings = np.array([tuple(values[name] for name in _SETTINGS.names or ())], _SETTINGS)
        selected = outputs["selected_indices"]
        return settings, inputs["boxes"], inputs["scores"], selected, self._workspace

    def single_launch(self, kernel: Any, useful_threads: int) -> Run:
        grid, block = (self.groups,), (self.block_size(useful_threads),)
        return lambda inputs, outputs: kernel(grid, block, self.arguments(inputs, outputs))


# Its former name, which copies of these implementations import.
Problem = NmsProblem
