"""What a compiled kernel takes of a multiprocessor, and how many of its warps then fit there."""

import re
import subprocess
from dataclasses import dataclass, replace
from typing import NamedTuple

from runner.toolchain.toolkit import DeviceCode


class Multiprocessor(NamedTuple):
    warps: int
    blocks: int
    shared_kib: int


# From the technical specifications in CUDA's programming guide, by compute capability.
MULTIPROCESSORS = {
    70: Multiprocessor(64, 32, 96),
    75: Multiprocessor(32, 16, 64),
    80: Multiprocessor(64, 32, 164),
    86: Multiprocessor(48, 16, 100),
    87: Multiprocessor(48, 16, 164),
    89: Multiprocessor(48, 24, 100),
    90: Multiprocessor(64, 32, 228),
    100: Multiprocessor(64, 32, 228),
    103: Multiprocessor(64, 32, 228),
    110: Multiprocessor(48, 24, 228),
    120: Multiprocessor(48, 24, 100),
    121: Multiprocessor(48, 24, 100),
}
# A multiprocessor has four quarters, and each gives its registers to whole warps, 256 at a time.
_QUARTERS, _REGISTERS_PER_QUARTER, _REGISTER_UNIT = 4, 16384, 256
_WARP_SIZE = 32


@dataclass(frozen=True)
class KernelResources:
    name: str
    registers: int
    # What each thread stores to local memory for want of registers.
    spill_bytes: int
    # Static.
    shared_bytes: int
    # Each thread's local memory: its spills, and arrays that are indexed at run time.
    stack_bytes: int = 0
    # These are known only with a launch.
    threads: int | None = None
    dynamic_shared_bytes: int | None = None
    # The share of a multiprocessor's warps that can be resident at once.
    occupancy: float | None = None

    def launched(self, threads: int, dynamic_shared_bytes: int, arch: int) -> "KernelResources":
        shared_bytes = self.shared_bytes + dynamic_shared_bytes
        share = occupancy(arch, threads, self.registers, shared_bytes)
        return replace(
            self, threads=threads, dynamic_shared_bytes=dynamic_shared_bytes, occupancy=share
        )


def capability(arch: str) -> int:
    """90 for sm_90 and sm_90a."""
    return int(re.findall(r"\d+", arch)[0])


def occupancy(arch: int, threads: int, registers: int, shared_bytes: int) -> float | None:
    """The theoretical one, as cuda_occupancy.h works it out."""
    if (limits := MULTIPROCESSORS.get(arch)) is None:
        return None
    warps = _round_up(threads, _WARP_SIZE) // _WARP_SIZE
    per_warp = _round_up(max(registers, 1) * _WARP_SIZE, _REGISTER_UNIT)
    by_registers = _REGISTERS_PER_QUARTER // per_warp * _QUARTERS // warps
    # From Ampere on, the system keeps 1 KiB for each block.
    per_block = _round_up(shared_bytes + 1024, 128) if arch >= 80 else _round_up(shared_bytes, 256)
    by_shared = limits.shared_kib * 1024 // max(per_block, 1)
    blocks = min(limits.blocks, limits.warps // warps, by_registers, by_shared)
    return blocks * warps / limits.warps


def read_resources(code: DeviceCode) -> list[KernelResources]:
    """From what ptxas said."""
    entries = code.log.split("Compiling entry function '")[1:]
    symbols = [entry.partition("'")[0] for entry in entries]
    names = _demangled([s for s in symbols if s.startswith("_Z") and s not in code.names])
    return [
        KernelResources(
            name=code.names.get(symbol) or names.get(symbol, symbol),
            registers=_number(r"Used (\d+) registers", entry),
            spill_bytes=_number(r"(\d+) bytes spill stores", entry),
            shared_bytes=_number(r"(\d+) bytes smem", entry),
            stack_bytes=_number(r"(\d+) bytes stack frame", entry),
        )
        for symbol, entry in zip(symbols, entries, strict=True)
    ]


def _demangled(symbols: list[str]) -> dict[str, str]:
    """Without their parameters."""
    if not symbols:
        return {}
    try:
        done = subprocess.run(["c++filt", "-p", *symbols], capture_output=True, text=True)
    except OSError:
        return {}
    return dict(zip(symbols, done.stdout.splitlines(), strict=False))


def _number(pattern: str, text: str) -> int:
    return int(found[1]) if (found := re.search(pattern, text)) else 0


def _round_up(number: int, unit: int) -> int:
    return number + -number % unit
