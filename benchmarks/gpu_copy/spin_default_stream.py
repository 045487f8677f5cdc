"""The same spin, launched as a plain <<<grid, block>>> is."""

from typing import Any

import cupy

from . import spin


def prepare(case: Any) -> Any:
    launch = spin.prepare(case)

    def run(inputs: Any, outputs: Any) -> None:
        with cupy.cuda.Stream.null:
            launch(inputs, outputs)

    return run
