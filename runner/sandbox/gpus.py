"""Giving a sandbox one GPU of the host, which is its device 0."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from zoo.errors import InputError

DEVICES = Path("/dev")
DRIVER = Path("/proc/driver/nvidia")


@dataclass(frozen=True)
class Gpu:
    # CUDA's number for it outside, which need not be that of its node.
    index: int
    bus_id: str

    def nodes(self) -> list[Path]:
        """Its own, and those that all share. WSL2 has only /dev/dxg, for all its GPUs."""
        shared = [node for node in DEVICES.glob("nvidia*") if node not in numbered_nodes()]
        return [*self._own_node(), *sorted(shared), DEVICES / "dxg"]

    def visible_devices(self, *, has_others: bool) -> str:
        """For CUDA_VISIBLE_DEVICES. CUDA counts only the GPUs whose nodes it can open."""
        listed = [each.strip() for each in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
        name = listed[self.index] if any(listed) else str(self.index)
        return name if has_others or not numbered_nodes() or not name.isdecimal() else "0"

    def _own_node(self) -> list[Path]:
        if len(nodes := numbered_nodes()) <= 1:
            return nodes
        file = DRIVER / "gpus" / self.bus_id.lower()[-len("0000:00:00.0") :] / "information"
        with suppress(OSError):
            if minor := re.search(r"^Device Minor:\s*(\d+)", file.read_text(), re.MULTILINE):
                return [DEVICES / f"nvidia{minor[1]}"]
        raise InputError(f"the sandbox cannot tell this GPU from the host's others without {file}")


def numbered_nodes() -> list[Path]:
    return sorted(DEVICES.glob("nvidia[0-9]*"))
