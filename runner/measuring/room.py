"""Whether a case fits this machine, worked out before anything is allocated.

Linux grants any allocation and kills a process later, so a case that is too large would otherwise
end the whole run. What a reference or an implementation allocates for itself cannot be foreseen.
"""

import re
from contextlib import suppress
from pathlib import Path

from runner.devices.base import DeviceInfo
from runner.devices.layout import layouts
from runner.reasons import CaseFailure, Reason
from zoo.cases import CaseDefinition
from zoo.units import Hint, format_value


def lack_of_room(
    case: CaseDefinition, device: DeviceInfo, implementations: int = 1
) -> CaseFailure | None:
    inputs, outputs = (layout.nbytes for layout in layouts(case.signature))
    # As in child.bench: the inputs and a pristine copy; the outputs and two snapshots.
    buffers = implementations * (2 * inputs + 3 * outputs)
    # The case's own contents and fresh ones, each with its answer; and what is sent to and fro.
    host = 4 * inputs + 3 * outputs + implementations * (inputs + outputs)
    needs = [("this machine", host + buffers * (not device.traits.is_gpu), free_host_bytes())]
    if device.traits.is_gpu:
        needs.append(("the GPU", buffers, int(device.model.properties.get("memory_bytes", 0))))
    for place, needed, room in needs:
        if room and needed > room:
            sizes = (format_value(size, Hint.BYTES) for size in (inputs + outputs, needed, room))
            detail = "its tensors hold {}, so checking it takes {}, and {place} has {}"
            return CaseFailure(Reason.OUT_OF_MEMORY, detail.format(*sizes, place=place))
    return None


def free_host_bytes() -> int | None:
    """Within a container's limit too. None where the system does not say."""
    limits = []
    with suppress(OSError, IndexError):
        free_kib = re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())[0]
        limits.append(int(free_kib) * 1024)
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits, default=None)
