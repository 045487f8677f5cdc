"""Which problem a benchdnn command line describes, whatever version printed it."""

import json

from zoo.importers.names import CaseName, axis_value, case_id
from zoo.results import Scalar

# They say how long to measure and what to print, not what to compute.
_RUN_SETTINGS = frozenset(
    {"mode", "mode-modifier", "max-ms-per-prb", "fix-times-per-prb", "repeats-per-prb"}
    | {"perf-template", "verbose", "summary", "fast-ref", "fast-ref-gpu", "canonical"}
)


def problem_name(text: str, engine: str = "") -> CaseName:
    """Versions differ in the order of options, and in _ or - within their names."""
    if not text.startswith("--"):
        identity = f"gpu {text}" if engine.lower() == "gpu" else text
        return CaseName(case_id(identity), text)
    options, shape = [], []
    for token in text.split():
        name, _, value = token.removeprefix("--").partition("=")
        if not token.startswith("--"):
            shape.append(token)
        elif (name := name.replace("_", "-")) not in _RUN_SETTINGS and token != "--engine=cpu":
            options.append((name, value))
    # The driver, which has no value, comes first. A repeated option keeps its order.
    options.sort(key=lambda option: (bool(option[1]), option[0]))
    readable = ".".join([*(value or name for name, value in options), *shape])
    axes: dict[str, Scalar] = {
        name if value else "driver": axis_value(value or name) for name, value in options
    }
    if shape:
        axes["shape"] = axis_value(" ".join(shape))
    return CaseName(case_id(json.dumps([options, shape]), readable), text, axes)


def without_impl(text: str) -> str:
    """Newer versions add the implementation that was chosen to a status line's command."""
    return " ".join(token for token in text.split() if not token.startswith("--impl="))
