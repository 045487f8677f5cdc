"""Prints the name of the lock file whose CuPy wheel fits this machine's NVIDIA driver and GPUs.

It runs before anything is installed, so it cannot share runner/toolchain/driver.py.
"""

import ctypes
import sys
from collections.abc import Sequence

# CUDA 13's compiler refuses anything older: Maxwell, Pascal and Volta.
OLDEST_FOR_CUDA_13 = 75
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # of CUdevice_attribute


def _load_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def driver_cuda_version() -> int:
    """The newest CUDA that the driver supports, as 12040 for 12.4; 0 without a driver."""
    driver, version = _load_driver(), ctypes.c_int()
    return version.value if driver and driver.cuDriverGetVersion(ctypes.byref(version)) == 0 else 0


def compute_capabilities() -> list[int]:
    """That of each visible GPU, as 61 for 6.1; none if the driver does not start."""
    driver = _load_driver()
    count, device, major, minor = (ctypes.c_int() for _ in range(4))
    if not driver or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    found = []
    for index in range(count.value):
        if not (
            driver.cuDeviceGet(ctypes.byref(device), index)
            or driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
            or driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
        ):
            found.append(10 * major.value + minor.value)
    return found


def lock_file(cuda_version: int, capabilities: Sequence[int] = ()) -> str:
    has_old_gpu = any(capability < OLDEST_FOR_CUDA_13 for capability in capabilities)
    major = min(cuda_version // 1000, 12 if has_old_gpu else 13)
    return f"requirements/cuda{major}.txt" if major >= 12 else "requirements/no-gpu.txt"


def main() -> None:
    found = driver_cuda_version()
    if 0 < found < 12000:
        print("The NVIDIA driver is older than CUDA 12, so runs will use the CPU.", file=sys.stderr)
    print(lock_file(found, compute_capabilities()))


if __name__ == "__main__":
    main()
