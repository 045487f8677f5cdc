"""Seeded boxes and scores that do suppress, for the data kind "generated".

A case's fingerprint covers a generator's name, seed and parameters but not its code, so what these
return must never change: add a new one instead. They use only arithmetic that rounds alike on every
machine.
"""

from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

_IMAGE_SIDE = 640


def detector_boxes(
    random: RandomState,
    shape: Shape,
    objects: int,
    share: float = 0.3,
    jitter: float = 0.15,
    centred: bool = False,
    flipped: float = 0.0,
) -> Array:
    """A `share` of the boxes lie on objects, off by up to `jitter` of their size; others anywhere.

    On each axis, a `flipped` share has its corners swapped or, if `centred`, a negative size.
    """
    batches, count, _ = shape
    owner, fit = _scene(random, batches, count, objects, share)
    truth = _scattered(random, (batches, objects), largest=0.4)
    near = np.take_along_axis(truth, np.maximum(owner, 0)[..., None], axis=1)
    error = random.uniform(-jitter, jitter, shape) * (1.1 - fit[..., None])
    near += error * near[..., [2, 3, 2, 3]]
    boxes = np.where(owner[..., None] >= 0, near, _scattered(random, (batches, count), largest=0.2))
    centre, size = boxes[..., :2], boxes[..., 2:]
    size = np.where(random.random_sample(size.shape) < flipped, -size, size)
    return np.concatenate([centre, size] if centred else [centre - size / 2, centre + size / 2], -1)


def detector_scores(
    random: RandomState, shape: Shape, objects: int, share: float = 0.3, noise: float = 0.02
) -> Array:
    """Scores for the `detector_boxes` of the same seed, `objects` and `share`.

    A box on an object scores by how well it fits, in that object's class. All other scores are
    below `noise`. Both favour the first classes, as "person" leads in a COCO detector's output.
    """
    batches, classes, count = shape
    owner, fit = _scene(random, batches, count, objects, share)
    frequency = 1 / np.arange(1, classes + 1)
    bounds = np.cumsum(frequency)
    labels = np.searchsorted(bounds, random.uniform(0, bounds[-1], (batches, objects)))
    confidence = random.uniform(0.3, 1, (batches, objects))
    scores = random.random_sample(shape)
    for _ in range(3):
        scores *= scores
    scores *= noise * np.sqrt(frequency)[:, None]
    batch, box = np.nonzero(owner >= 0)
    found = batch, owner[batch, box]
    scores[batch, labels[found], box] = noise + (1 - noise) * confidence[found] * fit[batch, box]
    return scores


def extreme_scores(random: RandomState, shape: Shape) -> Array:
    """Scores from -inf to +inf. The last class has only -inf and the lowest float32."""
    magnitudes = np.array([np.inf, np.finfo(np.float32).max, 1e30, 1e9, 1e4, 0.5])
    rising = np.concatenate([-magnitudes, magnitudes[::-1]])
    places = random.randint(0, len(rising), shape, np.int64)
    places[:, -1] %= 2
    return rising[places]


def _scene(
    random: RandomState, batches: int, count: int, objects: int, share: float
) -> tuple[Array, Array]:
    """Each box's object, or -1 for the background, and how well it fits that object from 0 to 1."""
    owner = random.randint(0, objects, (batches, count), np.int64)
    on_object, fit = random.random_sample((2, batches, count))
    return np.where(on_object < share, owner, -1), fit


def _scattered(random: RandomState, shape: Shape, largest: float) -> Array:
    """Boxes as centre and size, more of them small than large."""
    centre = random.random_sample((*shape, 2))
    scale = 0.02 + largest * np.square(random.random_sample((*shape, 1)))
    size = scale * random.uniform(0.6, 1.4, (*shape, 2))
    return np.concatenate([centre, size], axis=-1) * _IMAGE_SIDE


def chains(random: RandomState, shape: Shape, length: int) -> Array:
    """Rows of `length` boxes. Neighbours have an IoU near 0.6, next but one near 0.33."""
    row, link = np.divmod(np.arange(shape[1]), length)
    left = 10 * link + random.uniform(-0.5, 0.5, shape[:2])
    top = np.broadcast_to(50.0 * row, left.shape)
    return np.stack([top, left, top + 40, left + 40], axis=-1)


def exact_pairs(random: RandomState, shape: Shape, intersection: int, union: int) -> Array:
    """Pairs on whole coordinates whose IoU is intersection / union, or a step above or below."""
    pair, inner = np.divmod(np.arange(shape[1]), 2)
    scale, height = random.randint(1, 9, (2, shape[0], shape[1]), np.int64)[:, :, pair]
    step = random.randint(-1, 2, shape[:2], np.int64)
    width = np.where(inner, intersection * scale + step, union * scale)
    return _on_a_grid(pair, 10 * union, height, width)


def borderline_pairs(random: RandomState, shape: Shape, iou: float) -> Array:
    """Pairs, one box inside the other, whose IoU is within a few float32 roundings of `iou`.

    Their sides are whole numbers below 4,096, so their areas are exact. Libraries whose compiler
    fuses a product with a sum therefore agree with those whose compiler does not.
    """
    pair, inner = np.divmod(np.arange(shape[1]), 2)
    outer = random.randint(3000, 4096, (2, shape[0], shape[1], 1), np.int64)[:, :, pair]
    heights = outer[0] - np.arange(int(3000 * (1 - iou)))
    wanted = iou * outer[0] * outer[1] + random.randint(0, 3, outer[0].shape, np.int64)
    widths = np.rint(wanted / heights)
    best = abs(heights * widths - wanted).argmin(axis=-1, keepdims=True)
    nearest = [np.take_along_axis(side, best, axis=-1) for side in (heights, widths)]
    height, width = np.where(inner[:, None], nearest, outer)[..., 0]
    return _on_a_grid(pair, 5000, height, width)


def _on_a_grid(cell: Array, pitch: int, height: Array, width: Array) -> Array:
    top, left, _ = np.broadcast_arrays(pitch * (cell // 16), pitch * (cell % 16), width)
    return np.stack([top, left, top + height, left + width], axis=-1)


BY_NAME = {
    generator.__name__: generator
    for generator in (
        detector_boxes,
        detector_scores,
        extreme_scores,
        chains,
        exact_pairs,
        borderline_pairs,
    )
}
