"""Prints the name of the lock file whose CuPy wheel fits this machine's NVIDIA driver."""

import ctypes
import sys


def driver_cuda_version() -> int:
    """The newest CUDA that the driver supports, as 12040 for 12.4; 0 without a driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    version = ctypes.c_int()
    return version.value if driver.cuDriverGetVersion(ctypes.byref(version)) == 0 else 0


def lock_file(cuda_version: int) -> str:
    major = cuda_version // 1000
    return f"requirements/cuda{min(major, 13)}.txt" if major >= 12 else "requirements/no-gpu.txt"


if __name__ == "__main__":
    found = driver_cuda_version()
    if 0 < found < 12000:
        print("The NVIDIA driver is older than CUDA 12, so runs will use the CPU.", file=sys.stderr)
    print(lock_file(found))
