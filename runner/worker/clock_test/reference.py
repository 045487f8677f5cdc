from typing import Any


def reference(case: Any, inputs: Any) -> dict[str, Any]:
    return {"y": inputs["x"] + 1}


def random_inputs(case: Any, inputs: Any, rng: Any) -> dict[str, Any]:
    return {"x": rng.integers(2**30, size=inputs["x"].shape)}
