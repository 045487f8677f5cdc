"""Two NumPy calls, with no temporary array."""

from typing import Any

import numpy as np


def prepare(case: Any) -> Any:
    """Not timed. It sees case.inputs, .outputs, .attrs and .tunables, but never the data."""

    def run(inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
        """Timed. It writes all of every output in place, and changes no input."""
        np.multiply(inputs["x"], inputs["alpha"], out=outputs["out"])
        outputs["out"] += inputs["y"]

    return run
