"""What submitted code may use, and the watchdog that ends it when it uses more.

An unprivileged worker can count on no cgroup, and CUDA cannot start under a limit on its address
space. So a thread of the parent reads /proc ten times a second. Inside, limits of the kernel keep
a fork bomb or one huge write from doing much between two looks.
"""

import math
import os
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from zoo.errors import InputError, excerpt

# In memory, and the only places where it can write.
SCRATCH_FOLDERS = ("/tmp", "/dev/shm")

_MIB = 2**20
_LOOK_EVERY_S = 0.1
# What the kernel keeps for an empty file.
_INODE_BYTES = 1024
_RESIDENT = re.compile(r"^Rss(?:Anon|Shmem):\s*(\d+) kB", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Limits:
    time_s: float
    memory_bytes: int
    scratch_bytes: int
    # Threads count too, and a library may start a few for each core.
    processes: int
    output_bytes: int = 16 * _MIB

    @classmethod
    def from_environment(cls) -> Self:
        half_mib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2 // _MIB
        return cls(
            time_s=_setting("ZOO_SANDBOX_TIME_S", 1800),
            memory_bytes=_setting("ZOO_SANDBOX_MEMORY_MB", half_mib) * _MIB,
            scratch_bytes=_setting("ZOO_SANDBOX_DISK_MB", 1024) * _MIB,
            processes=_setting("ZOO_SANDBOX_PROCESSES", 128 + 8 * (os.cpu_count() or 1)),
        )


def _setting(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise InputError(f'{name} must be a whole number above zero, not "{excerpt(text)}"')
    return int(text)


class _Process(NamedTuple):
    folder: Path
    threads: list[Path]

    @property
    def pid(self) -> int:
        return int(self.folder.name)


def cpu_time_s(root: int, left_out: Collection[int] = ()) -> float:
    """Of all that has descended from `root`. Of those left out, only their ended children count."""
    ticks = 0
    for process in descendants(root):
        # See proc_pid_stat(5): its own times, then its children's.
        fields = _read(process.folder / "stat").rpartition(") ")[2].split()
        ticks += sum(map(int, fields[13 if process.pid in left_out else 11 : 15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def descendants(root: int) -> Iterator[_Process]:
    """With the process itself. None where there is no /proc."""
    waiting = [str(root)]
    while waiting:
        with suppress(OSError):  # It has ended.
            folder = Path("/proc", waiting.pop())
            threads = list((folder / "task").iterdir())
            yield _Process(folder, threads)
            waiting += (pid for each in threads for pid in _read(each / "children").split())


class Watchdog:
    """Looks at all that descends from the process `root`, until it is stopped."""

    def __init__(
        self,
        root: int,
        limits: Limits,
        started_at: float,
        kill: Callable[[], None],
        unmapped_bytes: Callable[[], int],
        *,
        sees_scratch: bool,
    ) -> None:
        # Which limit was passed, in words.
        self.breach: str | None = None
        self.printed_bytes = 0
        self._root, self._limits, self._kill = root, limits, kill
        self._unmapped_bytes = unmapped_bytes
        self._deadline = started_at + limits.time_s
        self._sees_scratch = sees_scratch
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_looking, name="watchdog", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def look(self) -> str | None:
        if self.breach is None and (breach := self._find_breach()):
            self.breach = breach
            self._kill()
        return self.breach

    def _keep_looking(self) -> None:
        while not (self._stopped.wait(_LOOK_EVERY_S) or self.look()):
            pass

    def _find_breach(self) -> str | None:
        limits = self._limits
        if time.monotonic() > self._deadline:
            return f"the job took more than {limits.time_s:g} s"
        if self.printed_bytes > limits.output_bytes:
            return f"it printed more than {_in_mib(limits.output_bytes)} of output"
        processes, count = [], 0
        for process in descendants(self._root):
            processes.append(process)
            if (count := count + len(process.threads)) > limits.processes:
                return f"it started more than {limits.processes} processes and threads"
        if sum(map(_resident_bytes, processes)) + self._unmapped_bytes() > limits.memory_bytes:
            return f"it took more than {_in_mib(limits.memory_bytes)} of memory"
        if self._sees_scratch and _scratch_bytes(processes) >= limits.scratch_bytes:
            return f"its files took more than {_in_mib(limits.scratch_bytes)} of disk space"
        return None


def can_watch() -> bool:
    return Path("/proc/thread-self/children").exists()


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""


def _resident_bytes(process: _Process) -> int:
    """Without libraries. Any thread can tell, and the first may have ended."""
    told = (_RESIDENT.findall(_read(thread / "status")) for thread in process.threads)
    return sum(map(int, next(filter(None, told), []))) * 1024


def _scratch_bytes(processes: list[_Process]) -> int:
    """The reaper and bubblewrap's first process see the host's folders under the same names."""
    used = {Path(name).stat().st_dev: 0 for name in SCRATCH_FOLDERS if Path(name).exists()}
    for folder in (f"{p.folder}/root{name}" for p in processes for name in SCRATCH_FOLDERS):
        with suppress(OSError):
            if (device := Path(folder).stat().st_dev) not in used:
                system = os.statvfs(folder)
                blocks, files = system.f_blocks - system.f_bfree, system.f_files - system.f_ffree
                used[device] = blocks * system.f_frsize + files * _INODE_BYTES
    return sum(used.values())


def _in_mib(size: int) -> str:
    return f"{math.ceil(size / _MIB):,} MiB"
