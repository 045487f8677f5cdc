import threading
from dataclasses import replace

from runner.devices.discovery import find_devices
from runner.measuring.ceilings import with_ceilings
from zoo.cases import select
from zoo.catalog import find_kernel
from zoo.ceilings import Ceilings

HALF = select(find_kernel("matmul").cases, ["primes-f16"])


def test_the_documents_of_a_run_hold_the_devices_ceilings(toy, run_toy):
    flags = ("--implementation", toy.write("mine"), "--case", "small", "--no-upload")
    properties = run_toy(*flags, "--output", "-").documents["mine"]["device"]["properties"]
    found = Ceilings.from_properties(properties)
    # Its cases count no operations, so no matrix product is needed.
    assert (found.matmul_flops_per_s, "cores" in properties) == ({}, True)


def test_a_cpu_holds_half_precision_against_a_float32_product():
    [cpu], notes = find_devices("cpu"), []
    measured = with_ceilings(cpu, HALF, threading.Event(), notes.append)
    found = Ceilings.from_properties(measured.model.properties)
    assert (list(found.matmul_flops_per_s), notes) == (["float32"], [])


def test_a_device_that_cannot_be_measured_costs_the_run_only_a_note():
    missing, notes = replace(find_devices("cpu")[0], kind="cuda", index=99), []
    assert with_ceilings(missing, HALF, threading.Event(), notes.append) == missing
    assert "ceilings" in notes[0]
