"""Gives a float16 input a float16 sum."""

from typing import Any


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        outputs["y"][0] = inputs["x"].sum()

    return run
