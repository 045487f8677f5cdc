import pytest

from scripts.pick_cupy import lock_file
from tests.conftest import ROOT


@pytest.mark.parametrize(
    ("cuda_version", "wheel", "has_toolkit"),
    [
        (0, "cupy-cuda13x", False),
        (11080, "cupy-cuda13x", False),
        (12040, "cupy-cuda12x", True),
        (13000, "cupy-cuda13x", True),
        (14000, "cupy-cuda13x", True),
    ],
)
def test_the_lock_file_fits_the_driver(cuda_version, wheel, has_toolkit):
    pins = (ROOT / lock_file(cuda_version)).read_text()
    assert f"{wheel}==" in pins
    assert ("nvidia-cublas" in pins) == has_toolkit
