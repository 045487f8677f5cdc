import string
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


def test_the_sources_macros_do_not_reach_the_emulators_headers(cupy):
    headers = ("cuda_bf16.h", "cooperative_groups/reduce.h", "cuda/std/limits")
    preamble = "".join(f"#include <{header}>\n" for header in headers)
    letters = (f"-D{letter}=2" for letter in string.ascii_uppercase)
    options = (*letters, "-DON", "-D", "selector=9", "-UZ")
    assert value_of(cupy, "M * N + ON + selector", preamble + "int Z;", options) == 14


def test_ordinary_ways_to_write_a_kernel_are_understood(cupy):
    source = r"""
    #include <cuda_fp16.h>
    #define WIDTH 4
    constexpr int log2_of(int n) { int bits = 0; while (n >>= 1) ++bits; return bits; }
    template <class T> struct Storage { typedef T Tile[log2_of(16)][2]; };
    __device__ float atomicMax(float* at, float value) { return *at = fmaxf(*at, value); }
    template <class T> __device__ __forceinline__ T* scratch() {
        extern __shared__ unsigned char bytes[];
        return reinterpret_cast<T*>(bytes);
    }
    namespace mine {
    template <class T, int N>
    __global__ __launch_bounds__(N * 8, 1) void k(T* const __restrict__ x) {
        static __shared__ typename Storage<T>::Tile tile;
        __shared__ union { int whole; float real; } either, *chosen;
        __shared__ __align__(16) __half2 pair;
        extern volatile __shared__ T rows[][N];
        const char* text = "while (__shared__ asm {";
        int total = text[0] == 'w';
        #pragma unroll
        for (int step : {1, 2}) total += step;
        int left = 2;
        while (int step = left--) total += step;
        do { total += 10; } while (0);
        asm volatile("" ::: "memory");
        chosen = &either;
        pair = __half2(1.0f, 2.0f);
        rows[1][1] = tile[3][1] = chosen->whole = [&] { return total; }();
        *x = scratch<T>()[N + 1] + __high2float(pair);
        atomicMax(x, 1);
    }
    }
    """
    name = "mine::k<float, WIDTH>"
    x = cupy.zeros(1, np.float32)
    kernel = cupy.RawModule(code=source, name_expressions=[name]).get_function(name)
    kernel((1,), (1,), (x,), shared_mem=32)
    assert x.item() == 19


@pytest.mark.parametrize("preamble", ["__half h;", '#include "custom.h"'])
def test_a_forgotten_header_is_the_sources_mistake(cupy, preamble):
    with pytest.raises(CompileException):
        value_of(cupy, "1", preamble)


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
