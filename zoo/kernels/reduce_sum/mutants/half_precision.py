"""Rounds the inputs to float16."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        outputs["y"][0] = inputs["x"].astype(np.float16).sum(dtype=np.float32)

    return run
