import threading

import pytest

from runner.measuring.ceilings import with_ceilings
from zoo.catalog import find_kernel
from zoo.ceilings import Ceilings

pytestmark = pytest.mark.gpu


def test_a_gpu_has_a_ceiling_for_each_dtype_and_copies_below_its_peak(gpu):
    notes = []
    measured = with_ceilings(gpu, find_kernel("matmul").cases, threading.Event(), notes.append)
    found = Ceilings.from_properties(measured.model.properties)
    assert {"float16", "float32"} <= found.matmul_flops_per_s.keys()
    # cuBLAS has bfloat16 from Ampere on.
    assert "bfloat16" in found.matmul_flops_per_s or int(gpu.arch[3:]) < 80, notes
    assert found.copy_bytes_per_s <= (gpu.model.peak_bytes_per_s or float("inf"))
