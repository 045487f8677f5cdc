"""Runs problems' code in a child, so that one that crashes or hangs costs the others nothing."""

import threading
from typing import Any

from runner.isolation import Child
from runner.measuring.process import ONE_THREAD
from runner.reasons import CaseFailure
from zoo.errors import InputError

_START_LIMIT_S = 180.0


class Describer:
    def __init__(self, timeout_s: float, cancel: threading.Event) -> None:
        self._timeout_s, self._cancel = timeout_s, cancel
        self._child: Child | None = None

    def ask(self, request: str, **arguments: Any) -> dict[str, Any]:
        try:
            if self._child is None:
                self._child = Child(self._cancel, ONE_THREAD | {"CUDA_VISIBLE_DEVICES": ""})
                self._child.ask("problems.start", _START_LIMIT_S)
            return self._child.ask(f"problems.{request}", self._timeout_s, **arguments)
        except TimeoutError:
            self.close()
            raise InputError(f"it takes over {self._timeout_s:g} s; raise --timeout") from None
        except CaseFailure as failure:
            self.close()
            lines = failure.detail.removeprefix("ValueError: ").splitlines()
            # The message, and the line of the problem's own file that led to it.
            own = [line.strip() for line in lines if f'"{arguments.get("path")}", line' in line]
            place = " ({})".format(own[-1].rpartition('", ')[2]) if own else ""
            raise InputError(f"{lines[0][:400]}{place}") from None

    def close(self) -> None:
        if self._child is not None:
            self._child.close()
        self._child = None
