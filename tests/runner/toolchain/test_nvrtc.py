"""Every .cu file builds with the real compiler, as its launch code asks for it, without spills."""

from functools import cache

import pytest

from runner.devices.emulated.fake_cupy.kernels import Program
from runner.reasons import CaseFailure
from tests.repository import files, short
from tests.runner.devices.emulated import conformance
from tests.runner.toolchain.nvrtc import ARCHS, compile_with_nvrtc, programs_of, spills_of
from zoo.catalog import load_kernel
from zoo.sources import entry_point


@cache
def programs_in(kernel_folder):
    kernel = load_kernel(kernel_folder)
    signatures = [case.signature for case in kernel.cases]
    launchers = [
        path for path in kernel.implementations("cuda").values() if '.cu"' in path.read_text()
    ]
    return {program for path in launchers for program in programs_of(path, signatures)}


def programs_for(source):
    if source.name == "conformance.cu":
        return [conformance.PROGRAM]
    if source.parent.name != "cuda" or not (source.parents[2] / "kernel.toml").exists():
        return [Program(source.read_text(), ())]
    # A launcher may replace the #include lines at the top with what they name.
    body = source.read_text().rpartition("#include")[2].partition("\n")[2] or source.read_text()
    return [program for program in programs_in(source.parents[2]) if body in program.source]


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("source", [f for f in files("*.cu") if not entry_point(f)], ids=short)
def test_it_compiles_without_spills(source, arch):
    programs = programs_for(source)
    assert programs, "no implementation compiles this file on any of its kernel's cases"
    for program in programs:
        compiled = compile_with_nvrtc(program, arch)
        assert "Compiling entry function" in compiled.log
        assert spills_of(compiled) == {}


def test_a_spill_would_be_seen():
    source = """extern "C" __global__ void crowded(volatile float* x) {
        float held[48];
        for (int i = 0; i < 48; ++i) held[i] = x[i];
        for (int i = 0; i < 48; ++i) x[i] = held[47 - i];
    }"""
    assert "crowded" in spills_of(compile_with_nvrtc(Program(source, ("--maxrregcount=24",)), 80))


def test_an_error_would_be_seen():
    with pytest.raises(CaseFailure, match=r'kernel.cu:1: .*"missing" is undefined'):
        compile_with_nvrtc(Program("__global__ void k() { missing(); }", ()), 80)
