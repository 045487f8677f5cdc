"""Of equal values, takes the higher index first."""

from typing import Any

from . import _select


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x, k = inputs["x"], case.attrs["k"]
        _select.write(x.shape[-1] - 1 - _select.largest(x[..., ::-1], k), x, outputs)

    return run
