"""Turning what an implementation raised into a reason and a text that points at its code."""

import contextlib
import errno
import subprocess
import traceback
from pathlib import Path

import runner
import zoo.problems.loading
from runner.devices.base import ComputeDevice, Fault
from runner.devices.cpu import CpuDevice
from runner.devices.emulated.errors import KernelError, NotEmulatedError
from runner.reasons import CaseFailure, Reason

_HARNESS = (
    *(str(Path(runner.__file__).parent), zoo.problems.loading.__file__),
    *(contextlib.__file__, "<frozen "),
)
_BUNDLED = Path(zoo.__file__).resolve().with_name("kernels")
_REASONS = {
    Fault.OUT_OF_MEMORY: Reason.OUT_OF_MEMORY,
    Fault.BUILD: Reason.BUILD,
    Fault.UNAVAILABLE: Reason.UNAVAILABLE,
    Fault.DEVICE: Reason.CRASHED,
    Fault.READ_OUT_OF_BOUNDS: Reason.READS_OUT_OF_BOUNDS,
    Fault.WRITE_OUT_OF_BOUNDS: Reason.OUT_OF_BOUNDS,
    Fault.RACE: Reason.RACE,
}
# Those of CuPy, PyTorch and Triton, which may be raised on any device and are not imported here.
_OUT_OF_MEMORY_NAMES = ("OutOfMemoryError",)
_BUILD_NAMES = ("CompileException", "CompilationError")


def explain(error: BaseException, request: str, device: ComputeDevice | None) -> CaseFailure:
    if isinstance(error, CaseFailure):
        return error
    fault = device.classify(error) if device else None
    reason = _REASONS[fault] if fault else _reason(error, request)
    if reason in (Reason.UNSUPPORTED, Reason.UNAVAILABLE, Reason.OUT_OF_MEMORY):
        return CaseFailure(reason, (str(error) or type(error).__name__) + _import_hint(error))
    if isinstance(error, KernelError) and device:
        # A race or a garbage value may be what led to the fault.
        earlier = [f"Before that: {suspicion}" for suspicion in device.suspicions()]
        return CaseFailure(reason, "\n".join([str(error), *earlier, _own_frames(error)]).rstrip())
    if type(device) is CpuDevice and type(error).__module__.startswith("cupy"):
        hint = "it uses CuPy, but this run is on the CPU; give --device cuda or --device emulated"
        return CaseFailure(reason, f"{hint}\n{_describe(error)}")
    return CaseFailure(reason, _describe(error))


def _import_hint(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        importer = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
        # A baseline is often named after the library that it wraps.
        is_bundled = importer.is_relative_to(_BUNDLED) or importer.stem == error.name
        if not is_bundled and (importer.parent / f"{error.name}.py").is_file():
            return f'; reach a file beside it with "from . import {error.name}"'
    return ""


def _reason(error: BaseException, request: str) -> Reason:
    name = type(error).__name__
    exhausted = isinstance(error, OSError) and error.errno == errno.ENOMEM
    if isinstance(error, MemoryError) or name in _OUT_OF_MEMORY_NAMES or exhausted:
        return Reason.OUT_OF_MEMORY
    if isinstance(error, NotEmulatedError):
        return Reason.UNAVAILABLE
    if request in ("load", "prepare", "load_to_inspect") and isinstance(error, ImportError):
        return Reason.UNAVAILABLE
    if request == "prepare" and isinstance(error, NotImplementedError):
        return Reason.UNSUPPORTED
    compiling = request == "prepare" and isinstance(
        error, SyntaxError | subprocess.CalledProcessError
    )
    if request == "load" or compiling or name in _BUILD_NAMES:
        return Reason.BUILD
    return Reason.CRASHED


def _describe(error: BaseException) -> str:
    """The message first, as tables show one line; then a tool's log and the user's own frames."""
    lines = [line.rstrip() for line in traceback.format_exception_only(error)]
    lines[0] = lines[0].removeprefix(f"{type(error).__module__}.")
    if isinstance(error, SyntaxError):
        lines.insert(0, lines.pop())
    if isinstance(error, SystemExit):
        lines = [f"it called sys.exit({error.code!r})"]
    if isinstance(error, subprocess.CalledProcessError):
        logs = [log for log in (error.stdout, error.stderr) if log]
        lines += (log.decode(errors="replace") if isinstance(log, bytes) else log for log in logs)
    return "\n".join([*lines, _own_frames(error)]).rstrip()


def _own_frames(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_HARNESS)]
    return "".join(traceback.format_list(own[-6:]))
