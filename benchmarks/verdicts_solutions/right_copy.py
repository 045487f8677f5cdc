from typing import Any

from . import _base


def ModelNew(*arguments: Any) -> Any:
    return _base.model(*arguments)
