import pytest

from runner.devices.discovery import find_devices
from zoo.errors import InputError


@pytest.fixture(scope="session", autouse=True)
def gpu():
    try:
        return find_devices("cuda:0")[0]
    except InputError as error:
        pytest.skip(str(error).partition("\n")[0])


@pytest.fixture(scope="session")
def cupy(gpu):
    import cupy

    return cupy
