"""What a workload's "random" means.

It is the standard normal, but SOL-ExecBench's references count on a few inputs being what their
names say: a variance that is not negative, or weights that keep a product's size.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

from zoo.cases.dtypes import FLOAT_NAMES

_UNIFORM_BY_NAME = (
    (r"(.*_)?(r?std|var|variance)\d*", 0.1, 2.0),
    (r"(rope_)?(cos|sin)(_cached)?", -1.0, 1.0),
    (r"A_log|g", -5.0, -1.0),
    (r"A_cumsum", -1.0, 0.0),
    (r"(attn|attention|routing)_weights", 0.0, 0.1),
)
_WEIGHT = r"(.*_)?(weights?|projs?|weight_matrix)\d*"


def random_data(name: str, dtype: str, shape: Sequence[int], seed: int) -> dict[str, Any]:
    """An input's `data` in a case file."""
    if dtype not in FLOAT_NAMES:
        low, high = {"bool": (0, 1), "int8": (-128, 127), "uint8": (0, 255)}.get(
            dtype, (-1024, 1023)
        )
        return {
            "kind": "integers",
            "seed": seed,
            "low": 0 if dtype[0] == "u" else low,
            "high": high,
        }
    if name.endswith("_mask"):
        return {"kind": "integers", "seed": seed, "low": 0, "high": 1}
    for pattern, least, most in _UNIFORM_BY_NAME:
        if re.fullmatch(pattern, name):
            return {"kind": "uniform", "seed": seed, "low": least, "high": most}
    if len(shape) > 1 and re.fullmatch(_WEIGHT, name) and not dtype.startswith("float8"):
        return {"kind": "normal", "seed": seed, "std": round(1 / math.sqrt(max(shape[-1], 1)), 6)}
    return {"kind": "normal", "seed": seed}
