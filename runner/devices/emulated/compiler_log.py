"""Tells a mistake in the source from a part of CUDA that the emulator leaves out."""

import re

from runner.devices.emulated.errors import CompileException, NotEmulatedError

_MISSING_HEADER = re.compile(
    r"fatal error: '?((?:cub|thrust|cupy|cute|cutlass|cuda|nv|cooperative_groups)/[\w./]+"
    r"|(?:mma|cu(?:da|blas|rand|fft|Complex)\w*"
    r"|(?:device|math|vector|sm_\d+)_\w+)\.h)'?:? (?:No such|file not)"
)
# Parts of CUDA that are left out on purpose. Any other unknown name is the source's own mistake.
_MISSING_NAME = re.compile(
    r"error: (?:use of undeclared identifier |there are no arguments to )?'("
    r"(?:tex|surf)(?:[123]D|Cubemap)\w*|cuda[A-Z]\w+|__(?:cvta|pipeline|cluster|nv_|is[A-Z]|v)\w+"
    r"|__\w+_r[zud]|__(?!half2?\b|half2float)(?:h|dp2a|bfloat)\w*"
    r"|(?:erfc?inv|erfcx|normcdfinv|r?norm\w*d|[jy][01n])f?"
    r"|cyl_bessel\w+|__cluster_dims__)'"
)
_MISSING_MEMBER = re.compile(
    r"error: '(\w+)' (?:is not a member of|in namespace) '(?:cuda|cooperative_groups)"
    r"|error: '(?:const )?struct cooperative_groups::.*' has no member named '(\w+)'"
    r"|error: no \w+ named '(\w+)' in (?:namespace )?'(?:cuda|cooperative_groups)"
    r"|static.assert\w* failed.*the emulated device lacks ([\w -]+)"
)
_NEEDS_STANDARD_HEADER = re.compile(
    r"error: .*(\b(INFINITY|NAN|(FLT|DBL|U?INT)_M..|u?int(\d+|ptr)_t)'"
    r"|\b(std\w+\.h|c?math(\.h)?|c?float(\.h)?|c?limits(\.h)?|cstd\w+)(: No such|' file not))"
)
_STANDARD_HEADER_HINT = (
    "\nNVRTC has no standard headers, and so neither has the emulator. Use <cuda/std/cstdint>, "
    "<cuda/std/limits> or CUDART_INF_F from <math_constants.h>."
)


def explain_log(log: str) -> Exception:
    if missing := _MISSING_HEADER.search(log):
        return NotEmulatedError(f"the header <{missing[1]}>")
    first_error = next((line for line in log.splitlines() if "error: " in line), "")
    if missing := _MISSING_NAME.search(first_error) or _MISSING_MEMBER.search(first_error):
        return NotEmulatedError(next(filter(None, missing.groups())))
    hint = _STANDARD_HEADER_HINT if _NEEDS_STANDARD_HEADER.search(log) else ""
    return CompileException(log.strip() + hint)
