"""One job's sandbox: what its children see of the host, and what they are given.

    runner -> keeper -> bubblewrap -> child -> compilers, and whatever the code starts

Each child gets a scratch folder of its own, in memory, which holds the submitted files, its home
and its caches, and which is gone with its last process.
"""

import json
import os
import secrets
import shlex
import site
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runner.sandbox import bubblewrap
from runner.sandbox.gpus import Gpu
from runner.sandbox.inside import SOURCE_FOLDER
from runner.sandbox.limits import Limits, Watchdog
from zoo.errors import InputError
from zoo.paths import data_dir

_ROOT = Path(__file__).resolve().parents[2]
_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d"),
)
_PASSED_VARIABLES = (
    *("PATH", "LD_LIBRARY_PATH", "CXX", "CC", "NVCC", "NVCC_CCBIN", "CUDA_HOME", "CUDA_PATH"),
    *("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "TORCH_CUDA_ARCH_LIST", "CPATH"),
    *("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "ZOO_EMULATED_SEED"),
)
# These choose a library's code paths, so the baseline and submitted code must have the same.
_PASSED_PREFIXES = (
    "OPENBLAS_",
    "MKL_",
    "NPY_",
    "ATEN_",
    "ONEDNN_",
    "DNNL_",
    "GLIBC_TUNABLES",
    "MALLOC_",
    "CUPY_TF32",
    "CUPY_ACCELERATORS",
    "NVIDIA_TF32_OVERRIDE",
)
_OWN_VARIABLES = {"HOME": "/tmp", "USER": "sandbox", "LANG": "C.UTF-8"}
# Ids that neither Debian nor systemd gives out. Limits on processes count by user.
_UNUSED_USERS = range(60_600, 61_100)


@dataclass(kw_only=True, eq=False)
class Sandbox:
    limits: Limits
    # File name to text. The parent reads its own copy of them, in `folder`.
    source: Mapping[str, str] = field(default_factory=dict)
    folder: Path = SOURCE_FOLDER
    # Besides the system, Python and the runner.
    readable: Sequence[Path] = ()
    gpu: Gpu | None = None
    started_at: float = field(default_factory=time.monotonic)
    _watchdogs: list[Watchdog] = field(default_factory=list)

    @property
    def breach(self) -> str | None:
        """The limit that one of its children passed."""
        return next((each.breach for each in self._watchdogs if each.breach), None)

    def inside(self, path: Path) -> Path:
        return SOURCE_FOLDER / path.relative_to(self.folder)

    def variables(self, more: Mapping[str, str]) -> dict[str, str]:
        passed = {
            name: value
            for name, value in os.environ.items()
            if name in _PASSED_VARIABLES or name.startswith(_PASSED_PREFIXES)
        }
        user_site = {"PYTHONUSERBASE": site.getuserbase()} if site.ENABLE_USER_SITE else {}
        if self.gpu:
            passed["CUDA_VISIBLE_DEVICES"] = self.gpu.visible_devices(has_others=bool(_wrapper()))
        return {**passed, **user_site, **_OWN_VARIABLES, **more}

    def command(self, program: Sequence[str], variables: Mapping[str, str]) -> list[str]:
        """Raises InputError if there is nothing to wrap it in."""
        readable = list(filter(os.path.exists, (*_readable(), *self.readable)))
        if wrapper := _wrapper():
            paths = os.pathsep.join(map(str, dict.fromkeys(readable)))
            outer = ["env", f"ZOO_SANDBOX_PATHS={paths}", *wrapper]
        else:
            outer = bubblewrap.command(
                readable, hidden_folders(), self.gpu.nodes() if self.gpu else ()
            )
        # A container would not pass them on.
        return [*outer, "/usr/bin/env", *(f"{n}={v}" for n, v in variables.items()), *program]

    def orders(self) -> bytes:
        """For runner.sandbox.inside."""
        changes_user = os.geteuid() == 0 and not _wrapper()
        orders = {
            "user": secrets.choice(_UNUSED_USERS) if changes_user else None,
            # Well above the watchdog's limit, so that it is the one to give the reason.
            "processes": 2 * self.limits.processes + _tasks_of_this_user() * (not changes_user),
            "file_bytes": self.limits.scratch_bytes,
            "source": self.source,
        }
        return json.dumps(orders).encode()

    def watch(
        self, keeper: int, kill: Callable[[], None], unmapped_bytes: Callable[[], int]
    ) -> Watchdog:
        watchdog = Watchdog(
            keeper, self.limits, self.started_at, kill, unmapped_bytes, sees_scratch=not _wrapper()
        )
        self._watchdogs.append(watchdog)
        return watchdog


def hidden_folders() -> list[Path]:
    return [Path.home(), data_dir()]


def _wrapper() -> list[str]:
    try:
        return shlex.split(os.environ.get("ZOO_SANDBOX", ""))
    except ValueError as error:
        raise InputError(f"ZOO_SANDBOX is not a command: {error}") from None


def _readable() -> Iterator[Path]:
    """The two packages and not the checkout round them, which may hold anything."""
    yield from map(Path, (*_SYSTEM, sys.prefix, sys.base_prefix, *site.getsitepackages()))
    yield from (_ROOT / "runner", _ROOT / "zoo")
    if site.ENABLE_USER_SITE:
        yield Path(site.getusersitepackages())
    for name in ("CUDA_HOME", "CUDA_PATH", "ZOO_SANDBOX_PATHS"):
        listed = filter(None, os.environ.get(name, "").split(os.pathsep))
        yield from (Path(entry).expanduser().absolute() for entry in listed)


def _tasks_of_this_user() -> int:
    """Before Linux 5.14 they count towards the limit inside a user namespace too."""
    own = 0
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            tasks = (folder / "task").stat()
        except OSError:
            continue
        own += (tasks.st_nlink - 2) * (tasks.st_uid == os.geteuid())
    return own
