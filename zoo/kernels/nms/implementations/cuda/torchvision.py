"""The baseline: `torchvision.ops.nms` on a shortlist of each class. Needs `torchvision`.

The operator has no limit, threshold, classes or tie-break, so one batched stable sort supplies
them, and it sees only as many candidates as it needs. It is called once for each class that has
any. `batched_nms` can do with one call by moving each class's boxes apart, but that rounds their
coordinates and changes the answer.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torchvision.ops import nms

if not torch.cuda.is_available():
    raise ImportError("this build of torch cannot use the GPU")

SYNCHRONIZES = True


def prepare(case: Any) -> Callable[[Mapping[str, Any], Mapping[str, Any]], None]:
    centred = bool(case.attrs.get("center_point_box", 0))
    dtype = case.outputs["selected_indices"].dtype
    # torch has few operations on uint32, so the output is seen as signed.
    signed = np.dtype(f"int{8 * dtype.itemsize}")
    padding = np.array(np.iinfo(dtype).max, dtype).view(signed).item()

    # The runner has made its stream torch's current one.
    def run(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        selected = torch.from_dlpack(outputs["selected_indices"].view(signed))
        selected.fill_(padding)
        corners = _corners(torch.from_dlpack(inputs["boxes"]), centred)
        _select(corners, torch.from_dlpack(inputs["scores"]), inputs, selected)

    return run


def _corners(boxes: Any, centred: bool) -> Any:
    first, second = boxes[..., :2], boxes[..., 2:]
    if centred:
        half = second * 0.5
        return torch.cat([first - half, first + half], -1)
    return torch.cat([torch.minimum(first, second), torch.maximum(first, second)], -1)


def _select(corners: Any, scores: Any, inputs: Mapping[str, Any], selected: Any) -> None:
    batches, classes, count = scores.shape
    limit = min(int(inputs.get("max_output_boxes_per_class", 0)), count)
    if limit <= 0 or not scores.numel():
        return
    least = inputs.get("score_threshold")
    passing = scores == scores if least is None else scores > float(least)
    # Subtracting from zero makes one zero of 0.0 and -0.0, and NaNs sort last.
    order = torch.where(passing, 0.0 - scores, torch.nan).argsort(dim=-1, stable=True)
    length = min(2 * limit + 32, count)
    shortlists = corners[:, None].take_along_dim(order[..., :length, None], dim=2)
    ranks = torch.arange(count, 0, -1, dtype=torch.float32, device=scores.device)
    threshold = float(inputs.get("iou_threshold", 0))
    places, totals = [], [0] * (batches * classes)
    for group, candidates in enumerate(passing.sum(-1).flatten().tolist()):
        if not candidates:
            continue
        batch, label = divmod(group, classes)
        boxes = shortlists[batch, label, :candidates]
        while len(kept := nms(boxes, ranks[: len(boxes)], threshold)) < limit:
            if len(boxes) == candidates:
                break
            boxes = corners[batch, order[batch, label, : min(4 * len(boxes), candidates)]]
        places.append(kept[:limit])
        totals[group] = len(places[-1])
    if places:
        images, labels = np.divmod(np.repeat(np.arange(len(totals)), totals), classes)
        rows = torch.from_numpy(np.stack([images, labels, labels], axis=1)).to(scores.device)
        rows[:, 2] = order[rows[:, 0], rows[:, 1], torch.cat(places)]
        selected[: len(rows)] = rows[: len(selected)]
