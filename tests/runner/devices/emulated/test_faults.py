"""The emulator reports what would go wrong on a GPU, and says where."""

import numpy as np
import pytest

from runner.devices.emulated.errors import KernelError, NotEmulatedError
from runner.devices.emulated.fake_cupy.package import installed
from runner.devices.emulated.settings import Settings

SOURCE = r"""
#define KERNEL extern "C" __global__ void
KERNEL divergent(int* x) {
    if (threadIdx.x < 16) __syncthreads();
    else __syncthreads();
}
KERNEL stuck_lane(int* x) {
    if (threadIdx.x == 3) __syncthreads();
    else *x = __shfl_sync(0xffffffff, 1, 0);
}
KERNEL outside_mask(int* x) { __syncwarp(0xffff); }
KERNEL overrun(int* x) { x[threadIdx.x + 1] = 0; }
KERNEL null_pointer(int* x) { *(volatile int*)0 = 1; }
KERNEL misaligned(int* x) { *x = reinterpret_cast<int4*>(x + 1)->y; }
KERNEL asserts(int* x) { assert(threadIdx.x != 9); }
KERNEL traps(int* x) { __trap(); }
KERNEL __launch_bounds__(16) bounded(int* x) {}
KERNEL too_much_shared(int* x) { __shared__ int a[8000], b[8000]; *x = a[0] + b[0]; }
KERNEL past_dynamic_shared(int* x) { extern __shared__ int tile[]; tile[threadIdx.x] = 1; }
__device__ int deep(volatile int* x) { volatile int own[64]; *own = *x; return deep(own) + *own; }
KERNEL recurses(int* x) { *x = deep(x); }
KERNEL waits_for_all_blocks(int* x) { atomicAdd(x, 1); while (*(volatile int*)x < gridDim.x) {} }
KERNEL lacks_barrier(int* x) {
    __shared__ int tile[32];
    tile[threadIdx.x] = threadIdx.x;
    x[threadIdx.x] = tile[threadIdx.x ? threadIdx.x - 1 : 0];
}
KERNEL reads_unset_shared(int* x) { __shared__ int left; x[blockIdx.x] = left; left = 0; }
KERNEL reads_absent_lane(int* x) { x[threadIdx.x] = __shfl_down_sync(0xffff, 0, 8); }
KERNEL order(int* x) { x[1 + atomicAdd(x, 1)] = blockIdx.x; }
KERNEL fused(float* x) { x[0] = x[0] * x[0] - x[1]; }
KERNEL scalars(float* x, int count, float scale, long long wide) { *x = count * scale + wide; }
KERNEL select(int* x) { *x = 5; }
KERNEL has_ptx(int* x) { asm volatile("bar.sync 1, 32;" ::: "memory"); }
__global__ void mangled() {}
"""


def launch(cupy, name, *arguments, grid=(1,), block=(32,), **options):
    x = cupy.zeros(32, np.int32)
    cupy.RawKernel(SOURCE, name)(grid, block, arguments or (x,), **options)
    return x.get()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("divergent", r"kernel.cu:[45]: divergent barrier: .* at line [45]"),
        ("stuck_lane", r"kernel.cu:9: deadlock: .* lane 3, which waits in __syncthreads at line 8"),
        ("outside_mask", "mask 0x0000ffff leaves it out"),
        ("overrun", r"illegal memory access .* thread \(31,0,0\)"),
        ("null_pointer", "illegal memory access"),
        ("misaligned", "kernel.cu:14: misaligned address: .* multiple of 16 bytes is off by 4"),
        ("asserts", r"kernel.cu:15: assertion failed: threadIdx.x != 9 .* thread \(9,0,0\)"),
        ("traps", "__trap"),
        ("bounded", "more threads than __launch_bounds__ allows"),
        ("too_much_shared", "take 64000 bytes, and the limit is 49152"),
        ("past_dynamic_shared", "wrote past its 0 bytes of dynamic shared memory"),
        ("recurses", "stack overflow"),
        ("mangled", 'no kernel named "mangled".* must be extern "C"'),
    ],
)
def test_a_fault_is_named_and_the_next_launch_works(cupy, name, message):
    with pytest.raises(KernelError, match=message):
        launch(cupy, name)
    assert launch(cupy, "select")[0] == 5


def test_a_block_that_waits_for_later_ones_is_reported_instead_of_hanging():
    stuck = pytest.raises(KernelError, match=r"kernel\.cu:22: deadlock or endless loop")
    with installed(Settings(block_limit_s=0.02)) as cupy, stuck:
        launch(cupy, "waits_for_all_blocks", grid=(2,), block=(1,))


@pytest.mark.parametrize(("seed", "right"), [(0, True), (1, False), (2, False)])
def test_shuffling_exposes_a_missing_barrier(seed, right):
    with installed(Settings(seed=seed)) as cupy:
        assert (launch(cupy, "lacks_barrier")[1:] == np.arange(31)).all() == right


def test_the_seed_decides_the_order_of_blocks():
    def orders(seed):
        with installed(Settings(seed=seed)) as cupy:
            return [launch(cupy, "order", grid=(31,), block=(1,))[1:].tolist() for _ in range(2)]

    first, second = orders(1)
    assert sorted(first) == list(range(31))
    assert first != second
    assert orders(1) == [first, second] != orders(2)
    assert orders(0)[0] == list(range(31))


def test_what_cuda_leaves_undefined_is_garbage(cupy):
    assert launch(cupy, "reads_unset_shared", grid=(32,), block=(1,)).all()
    assert launch(cupy, "reads_absent_lane", block=(16,))[8:16].all()
    assert np.isnan(cupy.empty(5, np.float32).get()).all()
    assert np.isnan(cupy.empty(5, np.float16).get()).all()


def test_multiply_and_add_are_rounded_apart(cupy):
    x = np.float32(1 + 2**-13)
    both = cupy.asarray([x, x * x])
    launch(cupy, "fused", both, block=(1,))
    assert both.get()[0] == 0


def test_ptx_makes_only_the_kernel_that_reaches_it_unavailable(cupy):
    with pytest.raises(NotEmulatedError, match=r"lacks inline PTX \(kernel.cu:34\)"):
        launch(cupy, "has_ptx")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("x", 1, np.float32(1)), "takes 4 arguments, but was given 3"),
        (("x", 1, 1.0, 1), "argument 3 .* float of 4 bytes, but is the Python float 1.0"),
        (("x", 1, np.int32(1), 1), "argument 3 .* a float of 4 bytes"),
        (("x", 2**40, np.float32(1), 1), "argument 2 .* an integer of 4 bytes"),
        (("x", 1, np.float32(1), np.int32(1)), "argument 4 .* an integer of 8 bytes"),
        (("x", "x", np.float32(1), 1), "argument 2 .* but is an array on the device"),
        ((np.zeros(4), 1, np.float32(1), 1), "argument 1 .* NumPy array in the host's memory"),
        ((np.zeros(1, np.int64), 1, np.float32(1), 1), "NumPy array in the host's memory"),
    ],
)
def test_arguments_must_match_the_kernel(cupy, arguments, message):
    x = cupy.zeros(1, np.float32)
    with pytest.raises(KernelError, match=message):
        launch(cupy, "scalars", *(x if isinstance(a, str) else a for a in arguments))


def test_python_integers_and_plain_addresses_pass_as_on_a_gpu(cupy):
    x = cupy.zeros(1, np.float32)
    launch(cupy, "scalars", x.data.ptr, -3, np.float32(2), 10)
    assert x.item() == 4


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"block": (1025,)}, KernelError, "must lie between"),
        ({"block": (32, 33)}, KernelError, "over 1024 threads"),
        ({"grid": (1, 65536)}, KernelError, "must lie between"),
        ({"grid": 4}, TypeError, "must be a tuple"),
        ({"grid": (4 / 2,)}, TypeError, "integer"),
        ({"shared_mem": 49153}, KernelError, "too much shared memory"),
    ],
)
def test_a_launch_must_fit_a_gpu(cupy, options, error, message):
    with pytest.raises(error, match=message):
        launch(cupy, "select", **options)


def test_more_shared_memory_can_be_asked_for(cupy):
    kernel, x = cupy.RawKernel(SOURCE, "select"), cupy.zeros(1, np.int32)
    kernel.max_dynamic_shared_size_bytes = 100_000
    kernel((1,), (1,), (x,), shared_mem=100_000)
    assert x.item() == 5
    with pytest.raises(KernelError, match="no GPU offers"):
        kernel.max_dynamic_shared_size_bytes = 300_000
