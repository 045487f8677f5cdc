import pytest

from runner.devices.emulated.fake_cupy.package import installed


@pytest.fixture
def cupy():
    """The stand-in."""
    with installed() as fake:
        yield fake
