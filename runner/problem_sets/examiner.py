"""Finding out at its import whether a problem can tell right from wrong.

Each run finds that out for itself. The note in kernel.toml is for the server, which runs no code.
"""

import json
import threading
from contextlib import suppress
from pathlib import Path

from runner.measuring.telling import fresh_checks
from runner.measuring.torch_reference import TorchReference
from runner.measuring.workload import Workload
from zoo.cases import CaseDefinition
from zoo.catalog import MANIFEST, load_kernel
from zoo.errors import InputError

_MOST_BYTES, _MOST_FLOPS = 2**25, 2e9


class Examiner:
    def __init__(self, timeout_s: float, cancel: threading.Event) -> None:
        self._timeout_s, self._cancel = timeout_s, cancel
        self._reference: TorchReference | None = None

    def examine(self, folder: Path) -> str:
        """Why none of its small cases can tell, if none can."""
        kernel, why = load_kernel(folder), ""
        self._reference = self._reference or TorchReference(
            kernel, None, self._timeout_s, self._cancel
        )
        self._reference.turn_to(kernel)
        for case in sorted(filter(_is_small, kernel.cases), key=_nbytes):
            # A run will say what is wrong with a reference that fails, perhaps for want of a GPU.
            with suppress(InputError, MemoryError):
                if not (why := fresh_checks(Workload(kernel, self._reference, case)).blind_spot):
                    return ""
        if why:
            note = f"why = {json.dumps(why, ensure_ascii=False)}\n"
            note += f'problem_hash = "{kernel.problem_hash()}"'
            with (folder / MANIFEST).open("a", encoding="utf-8") as manifest:
                manifest.write(f"\n[cannot_tell]\n{note}\n")
        return why

    def close(self) -> None:
        if self._reference:
            self._reference.close()


def _nbytes(case: CaseDefinition) -> float:
    tensors = (*case.signature.inputs.values(), *case.signature.outputs.values())
    # The formula counts the weights too.
    return max(sum(tensor.nbytes for tensor in tensors), case.bytes_per_call or 0)


def _is_small(case: CaseDefinition) -> bool:
    return _nbytes(case) <= _MOST_BYTES and (case.flops_per_call or 0) <= _MOST_FLOPS
