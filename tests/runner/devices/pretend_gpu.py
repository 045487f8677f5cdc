"""Dresses the emulator as a GPU with a driver, so that the code for real ones runs without one.

Its times are the CPU's and mean nothing.
"""

import ctypes
import os
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from runner.devices.cuda import timer
from runner.devices.emulated.fake_cupy.device import FakeDevice
from runner.devices.emulated.fake_cupy.package import installed
from runner.toolchain import driver

ROOT = Path(__file__).resolve().parents[3]
BUS = "0000:17:00.0"


class Driver:
    def __init__(self, status=0, version=13000, capabilities=(80,)):
        """A capability of None is a GPU that does not answer."""
        self.status, self.version, self.resets = status, version, 0
        self.capabilities = capabilities

    def cuInit(self, flags):
        return self.status

    def cuDriverGetVersion(self, version):
        return self._answer(version, self.version)

    def cuDeviceGetCount(self, count):
        return self._answer(count, len(self.capabilities))

    def cuDeviceGet(self, device, index):
        return self._answer(device, index)

    def cuDeviceGetAttribute(self, value, attribute, device):
        if (capability := self.capabilities[device.value]) is None:
            return 999
        return self._answer(value, {75: capability // 10, 76: capability % 10}[attribute])

    def _answer(self, pointer, value):
        ctypes.cast(pointer, ctypes.POINTER(ctypes.c_int))[0] = value
        return 0

    def cuGetErrorName(self, status, name):
        ctypes.cast(name, ctypes.POINTER(ctypes.c_char_p))[0] = b"CUDA_ERROR_UNKNOWN"

    def cuCtxResetPersistingL2Cache(self):
        self.resets += 1


@contextmanager
def pretend_gpu(fake_driver=None):
    fake_driver = fake_driver or Driver()
    memory = {"MemoryClockRate": 1_000_000, "GlobalMemoryBusWidth": 256}
    with ExitStack() as stack:
        cupy = stack.enter_context(installed())
        attributes = FakeDevice().attributes | memory
        stack.enter_context(patch.dict(os.environ))
        for owner, name, value in [
            (driver, "load_driver", lambda: fake_driver),
            (timer, "HOLD_LIMIT_S", 0.02),
            (timer, "WAKE_S", 0.001),
            # The CPU is shared, so its clock seems to stop now and then.
            (timer, "THROTTLED_BELOW", 0.0),
            (FakeDevice, "attributes", attributes),
            (FakeDevice, "pci_bus_id", BUS),
            (cupy, "__version__", "14.0.0"),
            (cupy.cuda, "nvrtc", SimpleNamespace(getVersion=lambda: (13, 0))),
            (cupy.cuda.runtime, "runtimeGetVersion", lambda: 13020),
            (cupy.cuda.runtime, "profilerStart", lambda: print("profiler starts")),
            (cupy.cuda.runtime, "profilerStop", lambda: print("profiler stops")),
            (cupy.cuda, "nvtx", SimpleNamespace(RangePush=print, RangePop=lambda: None)),
        ]:
            stack.enter_context(patch.object(owner, name, value, create=True))
        yield cupy


def child_environment():
    """With these variables, every new Python process has the pretend GPU."""
    return {"PYTHONPATH": os.pathsep.join([str(Path(__file__).with_name("pretend")), str(ROOT)])}
