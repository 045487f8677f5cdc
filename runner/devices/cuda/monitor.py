"""What NVIDIA's management library says of a GPU. Any of it may be unknown, which is None."""

import subprocess
import time
from collections.abc import Callable
from typing import Any

# Power cap, hardware slowdown, two kinds of thermal slowdown, power brake.
_SLOWDOWN_REASONS = 0xEC
_BUSY_PERCENT = 10
# Utilisation is an average over up to a second, so work that has just ended shows for that long.
_LOOKS, _LOOKS_AT_NEIGHBOURS, _PAUSE_S = 12, 4, 0.1


class Monitor:
    def __init__(self, pci_bus_id: str) -> None:
        # By bus, because NVML numbers the GPUs differently from CUDA.
        self._bus = pci_bus_id
        self._nvml: Any = None
        try:
            import pynvml

            pynvml.nvmlInit()
            self._gpu = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)
            self._nvml = pynvml
        except Exception:  # the package or the library is missing, or a container forbids it
            return

    def busy(self) -> str | None:
        """What else is using the GPU. Ask before this process creates a context on it."""
        # Counted, not matched by id: inside a container the ids are the host's.
        others = len(self._ask(lambda n: n.nvmlDeviceGetComputeRunningProcesses(self._gpu)) or ())
        loads = []
        for _ in range(_LOOKS_AT_NEIGHBOURS if others else _LOOKS):
            load = self._utilization_percent()
            if load is None or (load < _BUSY_PERCENT and not others):
                return None
            loads.append(load)
            time.sleep(_PAUSE_S)
        if max(loads) < _BUSY_PERCENT:
            return None
        users = f"{others} other process{'es' * (others > 1)}" if others else "another program"
        return f"{users} kept the GPU {max(loads)}% busy"

    def slowed(self) -> bool:
        """Whether heat or power is holding the clocks down right now."""
        reasons = self._ask(lambda n: n.nvmlDeviceGetCurrentClocksEventReasons(self._gpu))
        return bool((reasons or 0) & _SLOWDOWN_REASONS)

    def settings(self) -> dict[str, str]:
        driver = self._ask(lambda n: n.nvmlSystemGetDriverVersion()) or self._smi("driver_version")
        power_mw = self._ask(lambda n: n.nvmlDeviceGetEnforcedPowerLimit(self._gpu))
        mig = self._ask(lambda n: n.nvmlDeviceGetMigMode(self._gpu))
        found = {
            "driver": driver,
            "power_limit": power_mw and f"{power_mw / 1000:.0f} W",
            "mig": mig and ("on" if mig[0] else "off"),
            "busy_check": "unavailable" if self._utilization_percent() is None else None,
        }
        return {name: value for name, value in found.items() if value}

    def memory_clock_hz(self) -> float | None:
        megahertz = self._ask(lambda n: n.nvmlDeviceGetClockInfo(self._gpu, n.NVML_CLOCK_MEM))
        return megahertz * 1e6 if megahertz else None

    def _utilization_percent(self) -> int | None:
        if self._nvml:
            rates = self._ask(lambda n: n.nvmlDeviceGetUtilizationRates(self._gpu))
            return None if rates is None else int(rates.gpu)
        answer = self._smi("utilization.gpu")
        return int(answer) if answer.isdecimal() else None

    def _ask(self, question: Callable[[Any], Any]) -> Any:
        if self._nvml is None:
            return None
        try:
            return question(self._nvml)
        except (self._nvml.NVMLError, AttributeError):  # an older package lacks some functions
            return None

    def _smi(self, field: str) -> str:
        """For a host without the Python package; nvidia-smi comes with the driver."""
        query = [f"--id={self._bus}", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
        try:
            done = subprocess.run(
                ["nvidia-smi", *query], capture_output=True, text=True, timeout=10, check=True
            )
        except (OSError, subprocess.SubprocessError):
            return ""
        return done.stdout.strip()
