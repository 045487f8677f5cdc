from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from runner.devices.emulated import backend, build
from runner.devices.emulated.errors import CompileException, NotEmulatedError
from zoo.errors import InputError


def value_of(cupy, expression, preamble="", options=()):
    source = f'{preamble}\nextern "C" __global__ void k(int* x) {{ *x = {expression}; }}'
    x = cupy.zeros(1, np.int32)
    cupy.RawKernel(source, "k", options)((1,), (1,), (x,))
    return x.item()


def test_a_failed_build_shows_the_line_in_the_users_source(cupy):
    preamble = "#include <cuda_fp16.h>\n__shared__ int a[4],\n  b[4];\n// a comment"
    with pytest.raises(CompileException, match=r"kernel\.cu:5:\d+: error: .*__syncthread"):
        value_of(cupy, "__syncthread()", preamble)


def test_source_that_is_cut_short_is_left_to_the_compiler(cupy):
    with pytest.raises(CompileException, match=r"kernel\.cu:1:"):
        cupy.RawKernel('} extern "C" __global__ void k(int* x { __shared__ while (', "k").compile()


@pytest.mark.parametrize(("expression", "preamble"), [("INFINITY", ""), ("1", "#include <math.h>")])
def test_the_standard_headers_are_missing_as_in_nvrtc(cupy, expression, preamble):
    with pytest.raises(CompileException, match="NVRTC has no standard headers"):
        value_of(cupy, expression, preamble)


@pytest.mark.parametrize(
    ("expression", "preamble", "lacking"),
    [
        ("1", "#include <cub/cub.cuh>", "<cub/cub.cuh>"),
        ("1", "#include <mma.h>", "<mma.h>"),
        ("__fadd_rz(1, 2)", "", "__fadd_rz"),
        ("cooperative_groups::this_grid().size()", "#include <cooperative_groups.h>", "this_grid"),
    ],
)
def test_what_only_a_gpu_has_is_unavailable_and_not_wrong(cupy, expression, preamble, lacking):
    with pytest.raises(NotEmulatedError, match=lacking):
        value_of(cupy, expression, preamble)


@pytest.mark.parametrize(
    ("guard", "arch"), [("#if __CUDA_ARCH__ >= 800", 750), ("#ifdef __CUDA_ARCH__", 0)]
)
def test_a_branch_without_ptx_is_preferred(cupy, guard, arch):
    preamble = f"""
        __device__ int arch() {{
        {guard}
            asm("trap;");
        #elif defined(__CUDA_ARCH__)
            return __CUDA_ARCH__;
        #endif
            return 0;
        }}"""
    assert value_of(cupy, "arch() + 1", preamble) == arch + 1


def test_an_edit_to_an_included_file_is_noticed(tmp_path):
    def built(value):
        (tmp_path / "mine.cuh").write_text(f"__device__ int value = {value};")
        return build.build_module('#include "mine.cuh"', ("-I", str(tmp_path)), (), 80).path

    assert built(1) != built(2)


def test_builds_at_the_same_time_share_one_cached_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with ThreadPoolExecutor(3) as pool:
        [library] = set(pool.map(lambda _: build.build_module("", (), (), 80).path, range(3)))
    built_at = library.stat().st_mtime_ns
    assert build.build_module("", (), (), 80).path.stat().st_mtime_ns == built_at
    assert list((tmp_path / "kernel-zoo" / "emulated").iterdir()) == [library]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert build.build_module("", (), (), 80).path.is_file()


@pytest.mark.parametrize(
    ("variable", "message"), [("CXX", r"needs a C\+\+ compiler"), ("ZOO_EMULATED_SEED", "number")]
)
def test_a_bad_setting_is_refused_before_the_run(monkeypatch, variable, message):
    monkeypatch.setenv(variable, "nonsense")
    with pytest.raises(InputError, match=message):
        backend.discover()
