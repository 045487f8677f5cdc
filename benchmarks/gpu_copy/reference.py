from typing import Any

import numpy as np


def reference(case: Any, inputs: Any) -> Any:
    x = inputs["x"]
    if tile := case.attrs.get("xor_tile"):
        return {"y": np.bitwise_xor.reduceat(x, np.arange(0, x.size, tile))}
    return {"y": x}


def random_inputs(case: Any, inputs: Any, rng: np.random.Generator) -> Any:
    return {"x": rng.integers(1, 2**31, case.inputs["x"].shape, np.int32)}
