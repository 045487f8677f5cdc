"""Writes zeros."""

from typing import Any


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        outputs["y"][...] = 0

    return run
