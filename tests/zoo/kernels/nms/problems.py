"""Seeded NMS problems that are awkward on purpose. Needs only NumPy, so GPU tests use it too."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from runner.native.compilers import CppCompiler
from runner.native.solution import Solution
from zoo.cases import Signature, Tensor
from zoo.cases.arguments import arguments_of
from zoo.catalog import BUNDLED, load_kernel
from zoo.problems.loading import load_module

NMS = load_kernel(BUNDLED / "nms")
REFERENCE = load_module(NMS.path / "reference.py")

DESIGNS = ("select_tile", "bitmask", "argmax")
BOX_KINDS = ("piles", "few_piles", "whole", "chain", "borderline", "tiny", "huge", "special")
SCORE_KINDS = ("random", "ties", "equal", "rising", "falling", "periodic", "special", "sparse")
_SPECIAL = np.array(
    [0.0, -0.0, 1e-45, -1e-45, 1e-40, 1, -1, 3e38, np.inf, -np.inf, np.nan, -np.nan]
)


@dataclass(frozen=True)
class Problem:
    signature: Signature
    inputs: dict

    def expected(self):
        return REFERENCE.reference(self.signature, self.inputs)["selected_indices"]

    def run_on_cpu(self, path, **macros):
        tensor = self.signature.outputs["selected_indices"]
        output = np.full(tensor.shape, 12345, tensor.dtype)
        if path.suffix == ".cpp":
            arguments = arguments_of(NMS.signature, self.signature, self.inputs)
            run = _built(path).prepare(replace(self.signature, tunables=macros), arguments)
        else:
            run = _loaded(path).prepare(self.signature)
        run(self.inputs, {"selected_indices": output})
        return output


_loaded, _built = cache(load_module), cache(lambda path: Solution(path, CppCompiler()))


def problem(boxes, scores, limit, iou=0.5, least=None, *, rows=None, dtype="int64", **options):
    """`None` leaves a scalar out. Options: `centred`, `threads`."""
    inputs = {"boxes": np.array(boxes, np.float32), "scores": np.array(scores, np.float32)}
    if limit is not None:
        inputs["max_output_boxes_per_class"] = np.dtype(dtype).type(limit)
    for name, value in (("iou_threshold", iou), ("score_threshold", least)):
        if value is not None:
            inputs[name] = np.float32(value)
    batches, classes, count = inputs["scores"].shape
    if rows is None:
        rows = batches * classes * max(0, min(limit or 0, count))
    signature = Signature(
        inputs={name: Tensor(value.shape, value.dtype) for name, value in inputs.items()},
        outputs={"selected_indices": Tensor((rows, 3), np.dtype(dtype))},
        attrs={"center_point_box": int(options.get("centred", False))},
        tunables={"WORKGROUP_SIZE": options["threads"]} if options.get("threads") else {},
    )
    return Problem(signature, inputs)


def random_problem(seed, count, limit, *, groups=None, boxes=None, scores=None, **options):
    """Whatever is not given is drawn from the seed."""
    rng = np.random.default_rng([seed, count, limit])
    batches, classes = groups or rng.integers(1, [3, 4])
    centred = rng.random() < 0.3
    boxes = make_boxes(rng, boxes or rng.choice(BOX_KINDS), (batches, count, 4), centred)
    scores = make_scores(rng, scores or rng.choice(SCORE_KINDS), (batches, classes, count))
    full = int(batches * classes * min(limit, count))
    drawn = {
        "iou": _any_of(rng, 0.5, 0.5, 0.6, 0.6, 0.25, 0, 1e-42, 1, None),
        "least": _any_of(rng, None, None, 0.0, -0.0, 0.25, 1e-45, -1e-45, -np.inf),
        "rows": _any_of(rng, full, full, full, full + 70, full // 2),
        "dtype": _any_of(rng, "uint32", "int32", "int64"),
    }
    return problem(boxes, scores, limit, centred=centred, **drawn | options)


def hard_problems():
    """Each reaches a path of the CUDA designs that random sizes seldom do."""

    def drawn(count, limit, boxes, scores, **options):
        usual = {"groups": (1, 1), "iou": 0.5, "least": None, "rows": None, "threads": 64}
        return random_problem(0, count, limit, boxes=boxes, scores=scores, **usual | options)

    def empty(batches, classes, count):
        nothing = np.zeros((batches, count, 4)), np.zeros((batches, classes, count))
        return problem(*nothing, 3, rows=50)

    rng = np.random.default_rng(0)
    piles, chain = (make_boxes(rng, kind, (1, 20_000, 4), False) for kind in ("piles", "chain"))
    one_pile = np.where(np.arange(9000)[:, None] < 8990, [0, 0, 9, 9], chain[:, :9000] * 3)
    falling = -np.arange(20_000)[None, None]
    one_owner = (falling % 31 == 0) + rng.random(20_000) / 8
    return {
        "more kept than are cached": drawn(1500, 1505, "piles", "random", iou=0.9),
        "a chain across stretches": problem(
            chain[:, :1100], falling[..., :1100], 1100, threads=256
        ),
        "survivors below the window": problem(one_pile, falling[..., :9000], 6),
        "several spans": drawn(2200, 600, "few_piles", "ties", threads=128),
        "a window from many chunks": drawn(9000, 150, "piles", "ties", groups=(1, 2)),
        "a window left part empty": drawn(9000, 150, "piles", "sparse", groups=(1, 2), least=0.0),
        "a floor that lets too many in": problem(piles, one_owner, 20, threads=32),
        "few threads with many each": problem(piles, one_owner, 20, 0.5, 0.5, threads=32),
        "all minus infinity": problem(
            piles[:, :700], np.full((1, 1, 700), -np.inf), 40, threads=32
        ),
        "more groups than threads": drawn(
            9, 4, "whole", "ties", groups=(7, 11), least=0.3, threads=32
        ),
        "an output that is too short": drawn(90, 30, "few_piles", "random", groups=(2, 3), rows=50),
        "an output with no rows": drawn(40, 5, "piles", "random", rows=0),
        "a limit of zero": drawn(40, 0, "piles", "random", groups=(2, 2), rows=9),
        "a negative limit": problem(piles[:, :9], falling[..., :9], -1, rows=9),
        "no scalars": problem(piles[:, :9], falling[..., :9], None, None, rows=9),
        "a threshold of infinity": drawn(99, 9, "piles", "special", least=np.inf),
        "a threshold of NaN": drawn(99, 9, "piles", "special", least=-np.nan),
        "denormal scores": drawn(300, 300, "special", "special", least=-1e-45),
        "denormal boxes": drawn(300, 300, "tiny", "random"),
        "borderline overlaps": drawn(300, 300, "borderline", "random", iou=0.6),
        "no images": empty(0, 2, 5),
        "no classes": empty(2, 0, 5),
        "no boxes": empty(2, 2, 0),
    }


def _any_of(rng, *choices):
    return choices[rng.integers(len(choices))]


def make_boxes(rng, kind, shape, centred):
    random, generators = np.random.RandomState(rng.integers(2**32)), REFERENCE.GENERATORS
    objects = 3 if kind == "few_piles" else shape[1] // 8 + 1
    share = 0.97 if kind == "few_piles" else 0.8
    piles = generators["detector_boxes"](random, shape, objects, share, 0.15, centred, 0.02)
    match kind:
        case "whole":
            return rng.integers(-3, 8, shape)
        case "chain":
            return generators["chains"](random, shape, max(shape[1], 1))
        case "borderline":
            return generators["borderline_pairs"](random, shape, 0.6)
        case "tiny":  # Denormal areas, or denormal coordinates along one axis.
            return piles * _any_of(rng, 1e-22, [1e-42, 1e20, 1e-42, 1e20])
        case "huge":  # Areas, or their sums, overflow.
            return piles * 3e17
        case "special":
            return np.where(rng.random(shape) < 0.1, rng.choice(_SPECIAL, shape), piles)
    return piles


def make_scores(rng, kind, shape):
    index = np.broadcast_to(np.arange(shape[2]), shape)
    match kind:
        case "ties":
            return rng.integers(-1, 4, shape) / 4
        case "equal":
            return np.full(shape, _any_of(rng, 1.0, 1.0, -np.inf))
        case "rising":
            return index - 3
        case "falling":
            return shape[2] - 3 - index
        case "periodic":  # All the best belong to the same few threads.
            return (index % _any_of(rng, 16, 31, 32, 63, 127, 128) == 0) + rng.random(shape) / 8
        case "special":
            return rng.choice(_SPECIAL, shape)
        case "sparse":
            return rng.random(shape) - 0.97
    return rng.normal(size=shape)
