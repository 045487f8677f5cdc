"""A case for each shape and each of a problem's `PASSES`."""

from collections.abc import Mapping, Sequence
from typing import Any

from zoo.cases.passes import BACKWARD, PASS
from zoo.catalog import MAX_NAME_LENGTH

Case = dict[str, Any]

# Unlike any input's, or a gradient from above might repeat one.
_FIRST_SEED = 7001


def backward_case(forward: Case, described: Mapping[str, Any]) -> Case:
    """`described` has the gradients from `above`, the `gradients`, and what making them takes."""
    above = {
        name: {**tensor, "data": {"kind": "normal", "seed": seed}}
        for seed, (name, tensor) in enumerate(described["above"].items(), _FIRST_SEED)
    }
    counts = {"bandwidth": described["nbytes"], "gflops": described["flops"]}
    return forward | {
        "name": f"{forward['name'][: MAX_NAME_LENGTH - len(BACKWARD) - 1]}-{BACKWARD}",
        "inputs": forward["inputs"] | above,
        "outputs": described["gradients"],
        "attrs": {**forward.get("attrs", {}), PASS: BACKWARD},
        "bench": {"metrics": [{"type": kind, "value": n} for kind, n in counts.items() if n]},
    }


def in_presets(cases: Sequence[Case], passes: Sequence[str]) -> list[Case]:
    """Those of these passes. An unranked one stays out of its pass's preset, whose rank it would
    be needed for.
    """
    chosen = []
    for case in cases:
        if (own := case.get("attrs", {}).get(PASS, "forward")) in passes:
            presets = [own] * case.get("ranked", True) + ["smoke"] * ("preset" in case)
            chosen.append(case | {"preset": presets})
    return chosen
