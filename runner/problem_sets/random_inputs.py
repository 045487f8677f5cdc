"""What a workload's "random" means.

It is the standard normal, but SOL-ExecBench shapes some inputs by their names and descriptions.
Its references and solutions count on that: on a mask that is causal, a variance that is not
negative, or weights that keep a product's size.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

from zoo.cases.dtypes import FLOAT_NAMES

_UNIFORM_BY_NAME = (
    (r"(.*_)?(r?std|var|variance)\d*", 0.1, 2.0),
    (r"(rope_)?(cos|sin)(_cached)?", -1.0, 1.0),
    (r"A", -1.0, -0.001),
    (r"A_log|g", -5.0, -1.0),
    (r"A_cumsum", -1.0, 0.0),
)
_PROBABILITIES = r"(attn|attention|routing)_weights"
# The source's norms have weights of 1, which a solution could ignore. Ours are standard normal.
_WEIGHT = r"(?!.*norm\d*_weight$)(.*_)?(weights?|projs?|weight_matrix)\d*"


def plain_data(dtype: str, seed: int) -> dict[str, Any]:
    """An input's `data` in a case file."""
    if dtype in FLOAT_NAMES:
        return {"kind": "normal", "seed": seed}
    low, high = {"bool": (0, 1), "int8": (-128, 127), "uint8": (0, 255)}.get(dtype, (-1024, 1023))
    return {"kind": "integers", "seed": seed, "low": 0 if dtype[0] == "u" else low, "high": high}


def shaped_data(
    name: str, description: str, dtype: str, shape: Sequence[int], seed: int
) -> dict[str, Any]:
    """The same, by SOL-ExecBench's rules."""
    if dtype not in FLOAT_NAMES or dtype.startswith("float8"):
        return plain_data(dtype, seed)

    def says(*words: str) -> bool:
        return all(word in description.lower() for word in words)

    is_square = len(shape) > 1 and shape[-1] == shape[-2]
    if is_square and (
        name in ("attention_mask", "causal_mask") or says("attention mask", "causal")
    ):
        return {"kind": "causal"}
    if name.endswith("_mask"):
        return {"kind": "integers", "seed": seed, "low": 0, "high": 1}
    for pattern, least, most in _UNIFORM_BY_NAME:
        if re.fullmatch(pattern, name):
            return {"kind": "uniform", "seed": seed, "low": least, "high": most}
    width = max(shape[-1], 1) if shape else 1
    if re.fullmatch(_PROBABILITIES, name) or says("softmax", "output"):
        # So a row adds up to about 1.
        return {"kind": "uniform", "seed": seed, "low": 0.0, "high": 2 / width}
    if len(shape) > 1 and re.fullmatch(_WEIGHT, name):
        return {"kind": "normal", "seed": seed, "std": round(1 / math.sqrt(width), 6)}
    return plain_data(dtype, seed)
