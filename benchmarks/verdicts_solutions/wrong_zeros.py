from typing import Any


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        for output in outputs.values():
            output.fill(0)

    return run
