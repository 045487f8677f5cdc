"""Tells a mistake in the source from a part of CUDA that the emulator leaves out."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from runner.devices.emulated.errors import CompileException, NotEmulatedError

_MISSING_HEADER = re.compile(
    r"fatal error: '?((?:cub|thrust|cupy|cute|cutlass|cuda|nv|cooperative_groups)/[\w./]+"
    r"|(?:mma|cu(?:da|blas|rand|fft|Complex)\w*"
    r"|(?:device|math|vector|sm_\d+)_\w+)\.h)'?:? (?:No such|file not)"
)
_NAMESPACES = ("cooperative_groups", "cuda", "cub", "thrust", "nvcuda", "wmma", "cute", "cutlass")
# Parts of CUDA that are left out on purpose. Any other unknown name is the source's own mistake.
_LEFT_OUT = re.compile(
    r"(?:tex|surf)(?:[123]D|Cubemap)\w*|cuda[A-Z]\w+|__(?:cvta|pipeline|cluster|is[A-Z]|v)\w+"
    r"|__\w+_r[zud]|__(?!half2?\b|half2float)(?:h|dp2a|bfloat)\w*|__nv_(?!bfloat162?\b)\w+"
    r"|(?:erfc?inv|erfcx|normcdfinv|r?norm\w*d|[jy][01n])f?|cyl_bessel\w+|h2?(?:tanh|exp)\w+"
    r"|__(?:mbarrier|nvvm|builtin_nvvm|fmaf_ieee|barrier|prof|brkpt|sm_\d+)\w*"
    r"|(?:cublas|curand|cufft|cusparse|cusolver|cudnn|cutensor|nccl|nvtx|nvml|nvrtc|npp)[A-Z_]\w*"
    r"|curand|CU(?:BLAS|BLASLT|RAND|FFT|SPARSE|SOLVER|DNN|DA|DART|B)?_[A-Z0-9]\w+|CU[a-z]\w+"
    r"|(?:make_)?cu[A-Z]\w+|NV_(?:IF|DISPATCH|PROVIDES|IS)_\w+|\w+4_(?:16|32)a"
    r"|(?:grid|cluster)_group|this_(?:grid|cluster)|block_tile_memory"
    r"|memcpy_async|invoke_one\w*|reduce_(?:update|store)_async|" + "|".join(_NAMESPACES)
)
_UNKNOWN_NAME = re.compile(
    r"'(?:::)?(\w+)' (?:was not declared|has not been declared|does not name a|is not a namespace)"
    r"|(?:undeclared identifier|no arguments to|unknown type name|no template named) '(\w+)'"
    r"|variable or field '(\w+)' declared void"
)
_UNKNOWN_MEMBER = re.compile(
    r"'(?P<name>\w+)' (?:is not a member of|in namespace|has not been declared in) '(?P<owner>\w+)"
    r"|'(?:const )?(?:struct|class) (?P<owner_2>\w+).*' has no member named '(?P<name_2>\w+)'"
    r"|no \w+ named '(?P<name_3>\w+)' in (?:namespace )?'(?P<owner_3>\w+)"
    r"|'(?P<owner_4>\w+)::(?:\w+::)*(?P<name_4>\w+)' has not been declared"
)
_REFUSAL = re.compile(r"static.assert\w* failed.*the emulated device lacks ([\w -]+)")
_DIAGNOSTIC = re.compile(r"^(.+?):(\d+):\d+: +(?:(?:fatal )?error: (.*)|required from)", re.M)
_NEEDS_STANDARD_HEADER = re.compile(
    r"error: .*(\b(INFINITY|NAN|(FLT|DBL|U?INT)_M..|u?int(\d+|ptr)_t)'"
    r"|\b(std\w+\.h|c?math(\.h)?|c?float(\.h)?|c?limits(\.h)?|cstd\w+)(: No such|' file not))"
)
_STANDARD_HEADER_HINT = (
    "\nNVRTC has no standard headers, and so neither has the emulator. Use <cuda/std/cstdint>, "
    "<cuda/std/limits> or CUDART_INF_F from <math_constants.h>."
)


@dataclass(frozen=True)
class CompilerError:
    message: str
    # Its own file and line, then those from which its template was instantiated.
    places: list[tuple[str, int]]

    @property
    def names(self) -> list[str]:
        """The one that the compiler does not know, if that is the error."""
        found = _UNKNOWN_NAME.search(self.message)
        return list(filter(None, found.groups())) if found else []

    def lacking(self, aliases: Mapping[str, str]) -> str | None:
        """The part of CUDA that it misses. `aliases` are the source's names for namespaces."""
        if refusal := _REFUSAL.search(self.message):
            return refusal[1]
        if member := _UNKNOWN_MEMBER.search(self.message):
            parts = {key.partition("_")[0]: v for key, v in member.groupdict().items() if v}
            owner = parts["owner"]
            is_ours = aliases.get(owner, owner) in (*_NAMESPACES, "cg", "emu", "cudaDeviceProp")
            return f"{owner}::{parts['name']}" if is_ours else None
        return next((name for name in self.names if _LEFT_OUT.fullmatch(name)), None)


def errors_in(log: str) -> Iterator[CompilerError]:
    callers: list[tuple[str, int]] = []
    for file, line, message in _DIAGNOSTIC.findall(log):
        if message:
            yield CompilerError(message, [(file, int(line)), *callers])
            callers = []
        else:
            callers.append((file, int(line)))


def explain_log(log: str) -> Exception:
    """For source that NVRTC would be given."""
    if missing := _MISSING_HEADER.search(log):
        return NotEmulatedError(f"the header <{missing[1]}>")
    if (first := next(errors_in(log), None)) and (lacking := first.lacking({})):
        return NotEmulatedError(lacking)
    hint = _STANDARD_HEADER_HINT if _NEEDS_STANDARD_HEADER.search(log) else ""
    return CompileException(log.strip() + hint)
