import hashlib
from typing import Any

import numpy as np


def reference(case: Any, inputs: Any) -> dict[str, Any]:
    key = hashlib.pbkdf2_hmac("sha256", inputs["x"].tobytes(), b"", case.attrs["rounds"])
    return {"y": np.frombuffer(key, np.uint8)}


def random_inputs(case: Any, inputs: Any, rng: Any) -> dict[str, Any]:
    return {"x": rng.integers(256, size=inputs["x"].shape)}
