"""What differs between the three ways to build a `solution`."""

import ctypes
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from runner.native.unit import Unit


class Compiler(Protocol):
    # What a template is given for each dtype.
    element_types: dict[str, str]

    def load(self, unit: Unit) -> ctypes.CDLL:
        """Built once for each state of its code. Raises CaseFailure."""

    def versions(self) -> dict[str, str]:
        """For a document's environment."""

    def included_files(self, path: Path) -> list[Path]:
        """Those that are no system headers, wherever they lie."""

    def address(self, array: Any) -> int: ...

    def stream(self) -> int:
        """The runner's, as a cudaStream_t."""

    def running(self) -> AbstractContextManager[None] | None:
        """What a call must be made within, if anything."""
