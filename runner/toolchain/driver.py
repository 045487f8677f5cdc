"""NVIDIA's driver library, asked directly: that is quick, and it works without CuPy."""

import ctypes

from zoo.errors import InputError

_NO_DEVICE, _STUB_LIBRARY = 100, 34
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # of CUdevice_attribute


def load_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def start_driver() -> int:
    """Gives its `driver_version`. This creates no context."""
    driver = load_driver()
    status = driver.cuInit(0) if driver else _STUB_LIBRARY
    if driver is None or status == _STUB_LIBRARY:
        raise InputError("no NVIDIA driver is installed")
    if status == _NO_DEVICE:
        raise InputError("the NVIDIA driver sees no GPU, or CUDA_VISIBLE_DEVICES hides them all")
    if status:
        name = ctypes.c_char_p()
        driver.cuGetErrorName(status, ctypes.byref(name))
        raise InputError(
            f"the NVIDIA driver is installed but does not start ({(name.value or b'').decode()}, "
            f"error {status}); see whether nvidia-smi works"
        )
    return driver_version()


def compute_capabilities() -> dict[int, int]:
    """By device index, as 61 for 6.1, for each GPU that answers. Call `start_driver` first."""
    driver = load_driver()
    count, device, major, minor = (ctypes.c_int() for _ in range(4))
    if not driver or driver.cuDeviceGetCount(ctypes.byref(count)):
        return {}
    found = {}
    for index in range(count.value):
        if not (
            driver.cuDeviceGet(ctypes.byref(device), index)
            or driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
            or driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
        ):
            found[index] = 10 * major.value + minor.value
    return found


def driver_version() -> int:
    """The newest CUDA that the driver runs, such as 13000, or 0 without one. It is not started."""
    version = ctypes.c_int()
    if library := load_driver():
        library.cuDriverGetVersion(ctypes.byref(version))
    return version.value
