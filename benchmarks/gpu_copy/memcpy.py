"""The driver's device-to-device copy."""

from typing import Any


def prepare(case: Any) -> Any:
    def run(inputs: Any, outputs: Any) -> None:
        outputs["y"].data.copy_from_device_async(inputs["x"].data, inputs["x"].nbytes)

    return run
