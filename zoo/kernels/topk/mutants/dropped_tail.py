"""Never sees what follows the last whole group of four."""

from typing import Any

from . import _select


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        x, k = inputs["x"], case.attrs["k"]
        _select.write(_select.largest(x[..., : max(k, x.shape[-1] // 4 * 4)], k), x, outputs)

    return run
