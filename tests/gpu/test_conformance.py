"""The hardware gives the results that the emulator is held to."""

import pytest

from tests.runner.devices.emulated.conformance import Conformance

pytestmark = pytest.mark.gpu


class TestOnTheGpu(Conformance):
    pass
