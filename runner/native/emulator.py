"""Building a .cu file for the emulated device."""

import ctypes
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from runner.devices.emulated import build, host, settings
from runner.devices.emulated.errors import CompileException, NotEmulatedError
from runner.devices.emulated.fake_cupy.streams import get_current_stream
from runner.devices.emulated.program import build_program
from runner.native.nvcc import NvccCompiler
from runner.native.unit import Unit
from runner.reasons import CaseFailure, Reason
from zoo.cases.dtypes import CUDA_TYPES


class EmulatorCompiler:
    """Where nvcc is at hand, it decides whether a failure is the file's or the emulator's."""

    element_types = CUDA_TYPES

    def load(self, unit: Unit) -> ctypes.CDLL:
        arch = settings.current().arch
        try:
            built = build_program(unit.head, unit.body, unit.path.parent, arch)
        except NotEmulatedError as error:
            raise CaseFailure(Reason.UNAVAILABLE, str(error)) from None
        except CompileException as error:
            failure = unit.failure(str(error))
            # nvcc is not asked to link.
            if "undefined reference" not in failure.detail and _nvcc_refusal(unit) is None:
                first_error = failure.detail.partition("\n")[0]
                why = f"nvcc builds it, but the emulator cannot: {first_error}"
                raise CaseFailure(Reason.UNAVAILABLE, why) from None
            raise failure from None
        if (
            built.is_doubtful
            and (refusal := _nvcc_refusal(unit))
            and refusal.reason is Reason.BUILD
        ):
            raise refusal
        return host.load(built.path)

    def versions(self) -> dict[str, str]:
        return {"compiler": build.compiler_version()}

    def included_files(self, path: Path) -> list[Path]:
        """None are needed, as emulated results are never stored."""
        return []

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def stream(self) -> int:
        return get_current_stream().ptr

    def running(self) -> AbstractContextManager[None]:
        return host.running()


def _nvcc_refusal(unit: Unit) -> CaseFailure | None:
    try:
        # Recent enough for nearly all that a file may use.
        NvccCompiler("sm_90").device_code(unit)
    except CaseFailure as failure:
        return failure
    return None
