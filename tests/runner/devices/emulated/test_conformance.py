import ctypes

import pytest

from runner.devices.emulated import build, launch
from runner.devices.emulated.fake_cupy.package import installed
from runner.devices.emulated.settings import Settings
from tests.runner.devices.emulated.conformance import Conformance


class TestOnTheEmulator(Conformance):
    @pytest.fixture(params=["natural order", "shuffled", "shuffled, with ucontext"])
    def cupy(self, request, monkeypatch):
        if "ucontext" in request.param:
            portable = ctypes.CDLL(build.build_scheduler("-DEMU_UCONTEXT"))
            monkeypatch.setattr(launch, "_scheduler", lambda: portable)
        with installed(Settings(seed=0 if "natural" in request.param else 7)) as fake:
            yield fake
