import pytest

from runner.devices.emulated.standin.package import installed


@pytest.fixture
def cupy():
    """The stand-in."""
    with installed() as standin:
        yield standin
