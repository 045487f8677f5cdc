"""The emulator names a bad access or a race: its kind, the array, the thread and the line."""

import numpy as np
import pytest

from runner.devices.emulated import errors
from runner.devices.emulated.errors import (
    KernelError,
    RaceError,
    ReadOutOfBoundsError,
    WriteOutOfBoundsError,
)

SOURCE = r"""
#include <cuda_fp16.h>
#define KERNEL extern "C" __global__ void
#define T threadIdx.x
KERNEL writes_past(float* x) { if (T <= 19) x[T] = 1; }
KERNEL reads_past(float* x) { if (T == 7) x[0] = __ldg(x + 19); }
KERNEL reads_before(float* x) { if (T == 7) x[0] = x[-1]; }
KERNEL vector_past(float* x) { if (T == 4) ((float4*)x)[T] = {}; }
KERNEL half_past(__half* x) { if (T == 38) x[0] = float(x[T]); }
KERNEL atomic_past(float* x) { if (T == 7) atomicAdd(x + 19, 1); }
KERNEL small_shared(float* x) { __shared__ float a[63], b[64]; a[T] = b[T] = 1; }
__shared__ float outer[63];
KERNEL small_outer(float* x) { outer[T] = 1; }
KERNEL no_barrier(float* x) {
    __shared__ float tile[64];
    tile[T] = T;
    if (tile[63 - T] < 0) x[0] = 1;
}
KERNEL no_second_barrier(float* x) {
    __shared__ float total;
    if (T == 0) total = 1;
    __syncthreads();
    if (total < 0) x[0] = 1;
    if (T == 0) total = 2;
}
KERNEL no_atomic(float* x) { x[0] += 1; }
KERNEL no_atomic_between_blocks(float* x) { if (T == 0) x[0] += 1; }
KERNEL no_syncwarp(float* x) { __shared__ float s[64]; s[T] = T; if (s[T ^ 1] < 0) x[0] = 1; }
KERNEL outside_mask(float* x) { if (T < 16) x[T] = __shfl_down_sync(0xffff, 1.f, 1); }
KERNEL two_barriers(float* x) { if (T < 32) __syncthreads();
    else __syncthreads(); }
KERNEL unset(float* x) { __shared__ float s[2]; if (T == 3) x[0] = s[1]; }

KERNEL same_flag(float* x) {
    __shared__ int flag;
    flag = 1;
    if (T < 19 && flag) x[T] = 1;
}
KERNEL neighbouring_bytes(float* x) {
    __shared__ char bytes[64];
    bytes[T] = 1;
    if (bytes[T] != 1) x[0] = 0;
    __syncthreads();
    if (T < 19) x[T] = bytes[63 - T];
}
KERNEL within_warps(float* x) {
    __shared__ float s[64];
    s[T] = 1;
    __syncwarp();
    if (T < 19) x[T] = s[T ^ 1];
}
KERNEL volatile_warp(float* x) {
    __shared__ float s[64];
    s[T] = 1;
    __syncthreads();
    if (T >= 32) return;
    volatile float* v = s;
    v[T] += v[T + 32];
    v[T] += v[T + 16];
    for (int d = 8; d; d /= 2) if (T < d) v[T] += v[T + d];
    const float sum = v[0];
    if (T < 19) x[T] = sum / 64;
}
KERNEL handed_over(float* x) {
    __shared__ float value;
    __shared__ volatile int is_ready;
    if (T == 0) is_ready = 0;
    __syncthreads();
    if (T == 63) { value = 1; __threadfence_block(); is_ready = 1; }
    if (T < 19) { while (!is_ready) {} x[T] = value; }
}
KERNEL atomics(float* x) { if (T % 32 < 19) atomicAdd(x + T % 32, 0.5f); }
"""


def launch(cupy, name, blocks=1):
    errors.forget_suspicions()
    x = cupy.zeros(19, np.float32)
    cupy.RawKernel(SOURCE, name)((blocks,), (64,), (x,))
    return x.get()


def line_of(text):
    return SOURCE[: SOURCE.index(text)].count("\n") + 1


@pytest.mark.parametrize(
    ("name", "kind", "array", "offset", "thread"),
    [
        ("writes_past", WriteOutOfBoundsError, "the array made at test_sanitizer.py:", 76, 19),
        ("reads_past", ReadOutOfBoundsError, "past its 76 bytes of global", 76, 7),
        ("reads_before", ReadOutOfBoundsError, "before its 76 bytes of global", -4, 7),
        ("vector_past", WriteOutOfBoundsError, "with 16 bytes", 64, 4),
        ("half_past", ReadOutOfBoundsError, "with 2 bytes", 76, 38),
        ("atomic_past", WriteOutOfBoundsError, "76 bytes", 76, 7),
        ("small_shared", WriteOutOfBoundsError, "to a: it wrote past its 252 bytes of sh", 252, 63),
        ("small_outer", WriteOutOfBoundsError, "to outer:", 252, 63),
    ],
)
def test_an_access_just_outside_an_array_is_named(cupy, name, kind, array, offset, thread):
    with pytest.raises(kind) as caught:
        launch(cupy, name)
    message, quoted = str(caught.value).split("\n")
    assert message.startswith(f"kernel {name}: kernel.cu:{line_of(name)}: illegal memory access")
    assert message.endswith(f"at offset {offset} [block (0,0,0), thread ({thread},0,0)]")
    assert array in message
    assert f"| KERNEL {name}(" in quoted


@pytest.mark.parametrize(
    ("name", "words", "lines"),
    [
        ("no_barrier", "on tile: .* no __syncthreads", ["tile[T] = T", "tile[63 - T]"]),
        ("no_second_barrier", "on total: .* no __syncthreads", ["total < 0", "total = 2"]),
        ("no_atomic", "lose an update", ["no_atomic("]),
        ("no_atomic_between_blocks", "of another block .* lose an update", ["no_atomic_b"]),
    ],
)
def test_a_race_is_named_though_the_output_is_right(cupy, name, words, lines):
    with pytest.raises(RaceError, match=words) as caught:
        launch(cupy, name, blocks=2)
    for line in lines:
        assert f"kernel.cu:{line_of(line)}" in str(caught.value)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("no_syncwarp", "data race on s: .* no __syncwarp"),
        ("outside_mask", r"0x0000ffff reads lane 16, which is outside the mask .* \(15,0,0\)"),
        ("unset", r"reads s at offset 4, which nothing has set .* \(3,0,0\)"),
    ],
)
def test_what_may_be_harmless_is_only_suspected(cupy, name, words):
    launch(cupy, name)
    with pytest.raises(KernelError, match=f"kernel.cu:{line_of(f'KERNEL {name}')}: .*{words}"):
        raise errors.suspicions()[0]


def test_whole_warps_may_wait_in_different_barriers(cupy):
    launch(cupy, "two_barriers")
    assert "divergent barrier" in str(errors.suspicions()[0])


@pytest.mark.parametrize(
    "name",
    ["same_flag", "neighbouring_bytes", "within_warps", "volatile_warp", "handed_over", "atomics"],
)
def test_right_code_that_looks_like_a_race_passes(cupy, name):
    for _ in range(10):
        assert launch(cupy, name).tolist() == [1] * 19
        assert name == "handed_over" or not errors.suspicions()
