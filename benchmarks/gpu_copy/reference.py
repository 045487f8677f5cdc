from typing import Any

import numpy as np


def reference(case: Any, inputs: Any) -> Any:
    return {"y": inputs["x"]}


def random_inputs(case: Any, inputs: Any, rng: np.random.Generator) -> Any:
    return {"x": rng.integers(1, 2**31, case.inputs["x"].shape, np.int32)}
