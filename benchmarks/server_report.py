"""The lines of the server benchmark's report, and workers' memory as Linux reports it."""

import re
from dataclasses import dataclass
from pathlib import Path

from tests.servers import Installation


@dataclass(frozen=True)
class Line:
    name: str
    value: float
    unit: str
    most: float | None = None

    @property
    def is_missed(self) -> bool:
        return self.most is not None and self.value > self.most

    def __str__(self) -> str:
        figure = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        verdict = "MISSED" if self.is_missed else "met"
        target = "" if self.most is None else f"at most {self.most:g}: {verdict}"
        return f"| {self.name:<58} | {f'{figure} {self.unit}':>16} | {target:<20} |"


def reset_peak_memory(zoo: Installation) -> None:
    for worker in _workers(zoo):
        (worker / "clear_refs").write_text("5")


def peak_worker_mb(zoo: Installation) -> float:
    """Resident memory, the pages shared with other workers included."""
    statuses = [(worker / "status").read_text() for worker in _workers(zoo)]
    return max(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) for status in statuses) * 1024 / 1e6


def _workers(zoo: Installation) -> list[Path]:
    if zoo.process is None:
        raise RuntimeError("the server is not running")
    pid = zoo.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    folders = [Path("/proc", child) for child in children]
    return [
        folder for folder in folders if b"serve" in (folder / "cmdline").read_bytes().split(b"\0")
    ]
