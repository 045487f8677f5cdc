"""Check and time a kernel's implementations from Python, and make kernels of a model's modules.

    report = kernel_zoo.evaluate("softmax", "mine.cu", preset="smoke")
    names = kernel_zoo.trace(model, tokens, into="kernels")

Importing this imports nothing else of Kernel Zoo, so your own `runner.py` or `zoo.py` stays yours.
"""

from collections.abc import Iterable
from typing import Any

from kernel_zoo._evaluator import Cancelled, Case, Error, Evaluator, File, Report, evaluate

__all__ = ["Cancelled", "Case", "Error", "Evaluator", "Report", "evaluate", "trace"]


def trace(
    model: Any,
    /,
    *inputs: Any,
    into: File = "kernels",
    modules: Iterable[str | type] | None = None,
    name: str | None = None,
    backward: bool = False,
    **keywords: Any,
) -> list[str]:
    """Print where a PyTorch model's time goes, and write kernel folders. It returns their names.

    The model is called with `inputs` and `keywords`, and is left as it was. `modules` are classes
    or their names; the default is the kinds that cost most. `name` starts each kernel's name.
    """
    # Only this needs PyTorch.
    from kernel_zoo import _tracing

    return _tracing.trace(model, inputs, keywords, into, modules, name, backward)
