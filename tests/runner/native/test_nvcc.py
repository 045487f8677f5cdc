"""What nvcc builds. None of it can run here, but its library loads and takes a call."""

import ctypes
import subprocess

import pytest

from runner.native.compilers import NvccCompiler
from runner.native.solution import Solution
from runner.native.unit import Unit
from runner.reasons import CaseFailure, Reason
from runner.toolchain import driver
from runner.toolchain.resources import MULTIPROCESSORS, occupancy, read_resources
from runner.toolchain.toolkit import find_toolkit
from tests.repository import files, short
from tests.runner.devices.pretend_gpu import Driver, child_environment
from tests.runner.native.test_cuda_files import HEAD, KERNEL, LAUNCH
from tests.runner.toolchain.test_nvrtc import programs_for
from zoo.sources import entry_point

pytestmark = pytest.mark.skipif(find_toolkit() is None, reason="install the extra nvcc")


def write(folder, code, name="mine.cu"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(code)
    return folder / name


@pytest.mark.parametrize("source", files("*.cu"), ids=short)
def test_every_cu_file_builds(source, tmp_path):
    if entry := entry_point(source):
        unit = Unit(source, entry.name + "<__nv_bfloat16>" * entry.is_template, {})
        assert read_resources(NvccCompiler("sm_90").device_code(unit))
        return
    program = programs_for(source)[0]
    used = "".join(
        f"\nvoid* used_{n} = (void*)&{name};" for n, name in enumerate(program.name_expressions)
    )
    write(tmp_path, program.source + used)
    macros = [option for option in program.options if option.startswith("-D")]
    done = find_toolkit().run(["-ptx", "-arch=sm_90", *macros, "mine.cu"], tmp_path)
    assert done.returncode == 0, done.stdout
    assert ".entry" in (tmp_path / "mine.ptx").read_text()


def test_a_file_with_cub_is_bound_and_is_unavailable_without_a_driver(toy, monkeypatch):
    """Only Python sees the pretend GPU. The file's own check must not pass for a crash."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for name, value in child_environment().items():
        monkeypatch.setenv(name, value)
    path = write(
        toy.root / "my $folder `pwd`",
        f"""#include <cub/block/block_reduce.cuh>
        __global__ void total(float* y) {{ *y = cub::BlockReduce<float, 64>().Sum(*y); }}
        {HEAD[:-1]}, cudaStream_t stream) {{
            total<<<1, 64, 0, stream>>>(y);
            if (cudaGetLastError()) exit(1);
        }}
        int elsewhere();
        int main() {{ return elsewhere(); }}""",
    )
    outcome = toy.measure(path, device="cuda")
    assert not outcome.submissions
    assert f"nvcc {find_toolkit().version} builds cannot run here" in outcome.unavailable["mine"]
    assert "set NVCC to the nvcc of a CUDA 13 toolkit" in outcome.unavailable["mine"]


def test_a_library_takes_a_call(tmp_path):
    path = write(tmp_path, "void solution(int* y) { *y = 7; cudaDeviceSynchronize(); }")
    library, y = NvccCompiler("sm_80").load(Unit(path, "solution", {})), ctypes.c_int()
    library.kernel_zoo_call((ctypes.c_void_p * 3)(ctypes.addressof(y)))
    assert (y.value, library.kernel_zoo_waited()) == (7, 1)


@pytest.mark.parametrize(
    ("driver_version", "chosen"), [(None, 0), (13000, 0), (12040, 1), (11080, 2), (10020, 0)]
)
def test_the_first_nvcc_that_suits_the_driver_is_chosen(
    tmp_path, monkeypatch, driver_version, chosen
):
    versions = [find_toolkit().version, "12.8.93", "11.5.119"]
    for version in versions[1:]:
        write(tmp_path / version, f"#!/bin/sh\necho 'release, V{version}'", "nvcc").chmod(0o755)
    folders = [find_toolkit().nvcc.parent, *(tmp_path / version for version in versions[1:])]
    monkeypatch.setenv("PATH", ":".join(map(str, folders)))
    found = driver_version and Driver(version=driver_version)
    monkeypatch.setattr(driver, "load_driver", lambda: found)
    assert NvccCompiler("sm_80").versions() == {"nvcc": versions[chosen]}
    monkeypatch.setenv("NVCC", str(folders[1] / "nvcc"))
    assert find_toolkit().version == versions[1]


def test_an_error_names_the_file_and_line_and_an_edited_header_is_noticed(tmp_path):
    path = write(tmp_path, f'#include "own.cuh"\n{HEAD} {{ {LAUNCH} }}')
    write(tmp_path, KERNEL, "own.cuh")
    Solution(path, NvccCompiler("sm_80")).check_builds()
    write(tmp_path, KERNEL.replace("* factor", "* fator"), "own.cuh")
    with pytest.raises(CaseFailure, match=r'^did not build: own\.cuh:3: error: identifier "fator"'):
        Solution(path, NvccCompiler("sm_80")).check_builds()


def test_an_architecture_that_nvcc_lacks_is_no_fault_of_the_file(tmp_path):
    with pytest.raises(CaseFailure, match=r"^unavailable: nvcc .*compute_21"):
        Solution(write(tmp_path, f"{HEAD} {{}}"), NvccCompiler("sm_21")).check_builds()


def test_nvcc_settles_whose_fault_a_failed_emulation_is(toy):
    misspelt = write(toy.root, f"{HEAD} {{ cudaDeviceSynchronise(); }}", "misspelt.cu")
    # Only nvcc takes CUDA's own raw type.
    unusual = write(
        toy.root, f"#include <cuda_fp16.h>\n{HEAD} {{ __half h; (void)h.operator __half_raw(); }}"
    )
    outcome = toy.measure(misspelt, unusual, device="emulated")
    assert outcome.submissions[0].cases[0].accept_reason == Reason.BUILD
    assert list(outcome.unavailable) == ["mine"]


def test_occupancy_agrees_with_nvidias_calculator(tmp_path):
    shapes = [
        (arch, threads, registers, shared)
        for arch in MULTIPROCESSORS
        for threads in (32, 100, 256, 640, 1024)
        for registers in (16, 33, 64, 96, 255)
        for shared in (0, 1000, 16500, 49152)
    ]
    program = """#include <cstdio>
    #include <cuda_occupancy.h>
    int main() {
        int arch, warps, kib, threads, registers, shared;
        while (scanf("%d%d%d%d%d%d", &arch, &warps, &kib, &threads, &registers, &shared) == 6) {
            cudaOccDeviceProp gpu;
            gpu.computeMajor = arch / 10, gpu.computeMinor = arch % 10, gpu.warpSize = 32;
            gpu.maxThreadsPerBlock = 1024, gpu.maxThreadsPerMultiprocessor = 32 * warps;
            gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536, gpu.numSms = 1;
            gpu.sharedMemPerBlock = 49152, gpu.sharedMemPerMultiprocessor = 1024 * kib;
            gpu.reservedSharedMemPerBlock = arch >= 80 ? 1024 : 0;
            gpu.sharedMemPerBlockOptin = 1024 * kib - gpu.reservedSharedMemPerBlock;
            cudaOccFuncAttributes kernel;
            kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers;
            kernel.sharedSizeBytes = shared;
            cudaOccDeviceState state;
            cudaOccResult result;
            if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, threads, 0))
                return 1;
            printf("%d\\n", result.activeBlocksPerMultiprocessor * ((threads + 31) / 32));
        }
    }"""
    write(tmp_path, program, "calculator.cpp")
    built = find_toolkit().run(["-cudart=none", "-c", "calculator.cpp"], tmp_path)
    assert built.returncode == 0, built.stdout
    subprocess.run(["c++", "calculator.o"], cwd=tmp_path, check=True)
    asked = "".join(
        f"{a} {MULTIPROCESSORS[a].warps} {MULTIPROCESSORS[a].shared_kib} {t} {r} {s}\n"
        for a, t, r, s in shapes
    )
    theirs = subprocess.check_output([tmp_path / "a.out"], input=asked, text=True).split()
    ours = [round(occupancy(*shape) * MULTIPROCESSORS[shape[0]].warps) for shape in shapes]
    assert dict(zip(shapes, ours, strict=True)) == dict(zip(shapes, map(int, theirs), strict=True))
