"""The outputs in what a function returns, such as an LSTM's `(output, (hidden, cell))`."""

from collections.abc import Sequence
from typing import Any


def listed(returned: Any, names: Sequence[str] = ()) -> list[Any]:
    """By name from a dict that has them all, and otherwise in order. None is no output.

    It uses the containers' own methods, which a subclass cannot replace.
    """
    if isinstance(returned, dict):
        if names and all(dict.__contains__(returned, name) for name in names):
            return [dict.get(returned, name) for name in names]
        parts = list(dict.values(returned))
    elif isinstance(returned, tuple):
        parts = list(tuple.__iter__(returned))
    elif isinstance(returned, list):
        parts = list(list.__iter__(returned))
    else:
        return [] if returned is None else [returned]
    return [leaf for part in parts for leaf in listed(part)]
