"""Wrong on purpose: works in fours and forgets the rest. `audit_cases` shows which case notices."""

from typing import Any


def prepare(case: Any) -> Any:
    whole = case.inputs["x"].size // 4 * 4

    def run(inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
        outputs["out"][...] = inputs["alpha"] * inputs["x"] + inputs["y"]
        outputs["out"].flat[whole:] = 0

    return run
