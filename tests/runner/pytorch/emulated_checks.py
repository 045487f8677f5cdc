"""Run as a program, since emulation lasts for a process's life. It prints each check's fault."""

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from triton.language.extra import libdevice
from triton.language.extra.cuda.libdevice import log1p
from triton.tools.tensor_descriptor import TensorDescriptor

from runner.devices.emulated import errors
from runner.pytorch import fake_cuda, fake_triton
from tests.runner.pytorch.checking import run_checks

BF16 = torch.bfloat16
HALF = tl.constexpr(0.5)


@triton.jit
def mapping(x, y, F: tl.constexpr):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(y + at, F(tl.load(x + at)))


def mapped(function, x, dtype=None):
    y = torch.empty_like(x, dtype=dtype)
    mapping[(1,)](x, y, function)
    return y


def same(got, expected):
    assert_close(got.double(), expected.double(), rtol=0, atol=0)


def check_bfloat16_arithmetic_and_comparisons_are_exact():
    @triton.jit
    def f(x):
        return tl.where(x < -0.5, -x * x + x, tl.abs(x) - 3)

    x = torch.randn(16, 16, dtype=BF16)
    same(mapped(f, x), torch.where(x < -0.5, -x * x + x, x.abs() - 3))


def check_dot_takes_small_floats_and_integers():
    @triton.jit
    def f(x):
        twice = tl.reshape(tl.join(x, x), (16, 32))
        return tl.dot(twice, twice.T)

    for dtype in (BF16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2, torch.int8):
        x = (torch.randn(16, 16) * 9).to(dtype)
        assert_close(mapped(f, x, torch.float32), 2 * x.float() @ x.float().T, atol=0.01, rtol=0)


def check_dot_loses_digits_to_tf32_unless_told_not_to():
    @triton.jit
    def usual(x):
        return tl.dot(x, x)

    @triton.jit
    def exact(x):
        return tl.dot(x, x, input_precision="ieee")

    x = torch.full((16, 16), 1 + 2**-12)
    assert_close(mapped(exact, x), x @ x)
    assert not errors.suspicions()
    same(mapped(usual, x), torch.full_like(x, 16))
    assert "TF32" in str(errors.suspicions()[0])


def check_casts_round_to_even_and_saturate():
    @triton.jit
    def kept(x):
        return x

    @triton.jit
    def truncated(x):
        return x.to(tl.bfloat16, fp_downcast_rounding="rtz")

    x = torch.randn(16, 16) * torch.logspace(-4, 3, 16)
    x[0, :2] = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8])
    for dtype in (BF16, torch.float8_e4m3fn, torch.float8_e5m2):
        largest = torch.finfo(dtype).max
        same(mapped(kept, x, dtype), x.clamp(-largest, largest).to(dtype))
    same(mapped(truncated, x), (x.view(torch.int32) & -(2**16)).view(torch.float32))
    same(mapped(kept, x.int(), BF16), x.int().to(BF16))
    same(mapped(kept, x.to(BF16), torch.int32), x.to(BF16).int())


def check_reductions_scans_and_sorts():
    @triton.jit
    def f(x):
        return x.sum(0)[None, :] + tl.max(x, 1, keep_dims=True) + tl.argmin(x, 1)[:, None]

    @triton.jit
    def scanned(x):
        return tl.cumsum(x, 1, reverse=True) + tl.sort(x)

    x = torch.randint(-4, 5, (16, 16)).to(BF16)
    same(mapped(f, x), x.sum(0) + x.amax(1, True) + x.argmin(1, True))
    same(mapped(scanned, x), x.flip(1).cumsum(1).flip(1) + x.sort()[0])


def check_a_scan_keeps_its_order_with_or_without_a_branch():
    @triton.jit
    def last(a, b):
        return tl.where(b > 0, b, a)

    @triton.jit
    def branching(a, b):
        if b > 0:
            a = b
        return a

    @triton.jit
    def f(x):
        return tl.associative_scan(x, 0, last) + tl.associative_scan(x, 0, branching)

    x = torch.randn(16, 16).to(BF16)
    rows = (torch.arange(16)[:, None] * (x > 0)).cummax(0)[0]
    same(mapped(f, x), 2 * x.gather(0, rows))


def check_libdevice():
    @triton.jit
    def f(x):
        first = libdevice.tanh(x) + log1p(x) + libdevice.erf(x) + libdevice.pow(x, 3.0)
        return first + tl.extra.cuda.libdevice.fast_expf(x) * libdevice.rsqrt(x) + tl.sigmoid(x)

    x = torch.rand(16, 16)
    first = x.tanh() + x.log1p() + x.erf() + x**3
    assert_close(mapped(f, x), first + x.exp() * x.rsqrt() + x.sigmoid())


def check_pythons_words_mean_what_they_do_in_triton():
    @triton.jit
    def f(x):
        total = HALF * tl.where(x > 0 and x < 1 or not x > -1, max(x, 0.5), 0.0)  # noqa: RUF021
        for step in range(-3, 0):
            total += (step // 2).to(tl.float32)
        return total

    x = torch.randn(16, 16)
    chosen = (x > 0) & (x < 1) | (x <= -1)
    assert_close(mapped(f, x), 0.5 * torch.where(chosen, x.clamp(min=0.5), 0) - 2)


@triton.jit
def add(x, y, n, scale, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK < 64)
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(y + at % 2, tl.load(x + at, at < n) * scale, at < n)


def blocks(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


def check_one_comparison_masks_a_whole_block():
    @triton.jit
    def copy(x, y):
        at = tl.program_id(0) * 2 + tl.arange(0, 2)
        tl.store(y + at, tl.load(x + at, tl.program_id(0) < 1, other=7))

    copy[(2,)](torch.ones(2), y := torch.zeros(4))
    assert y.tolist() == [1, 1, 7, 7]


def check_atomics_on_bfloat16():
    y = torch.zeros(2, dtype=BF16)
    add[blocks](torch.arange(10).to(BF16), y, 10, 2.0, 4)
    assert y.tolist() == [40, 50]


def check_autotuning_takes_the_first_configuration_that_builds():
    seen = []
    configs = [triton.Config({"BLOCK": b}, pre_hook=seen.append) for b in (2, 64, 8, 16)]
    pruning = {"early_config_prune": lambda configs, *_, **__: configs[1:]}
    scaled = triton.heuristics({"scale": lambda meta: meta["n"] / 10})(add)
    tuned = triton.autotune(configs, ["n"], pruning, reset_to_zero=["y"])(scaled)
    tuned[blocks](torch.arange(10.0), y := torch.ones(2), 10)
    assert (y.tolist(), [each["BLOCK"] for each in seen]) == ([20, 25], [64, 8, 8])


def check_a_stray_access_is_named():
    with pytest.raises(
        errors.ReadOutOfBoundsError, match=r"(?s)element 9 of x, which has 9.*tl.load"
    ):
        add[blocks](torch.ones(9), torch.zeros(2), 10, 1.0, 4)
    with pytest.raises(errors.WriteOutOfBoundsError, match=r"of y, .* emulated_checks.py:\d+"):
        add[blocks](torch.ones(10), torch.zeros(1), 10, 1.0, 4)


def check_what_no_gpu_would_build_is_refused():
    @triton.jit
    def f(x):
        for _ in range(2):
            x = x.to(tl.float16)
        return x

    with pytest.raises(triton.CompilationError):
        mapped(f, torch.ones(16, 16))


def check_inline_ptx_is_said_to_be_lacking():
    @triton.jit
    def f(x):
        return tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [x], tl.float32, True, 1)

    with pytest.raises(errors.NotEmulatedError, match="inline PTX, at emulated_checks"):
        mapped(f, torch.ones(16, 16))


def check_descriptors_and_a_compiled_kernels_own_launch():
    @triton.jit
    def copy(source, target):
        target.store([0, 0], source.load([8, 0]))

    x, y = torch.randn(16, 16, dtype=BF16), torch.empty(16, 16, dtype=BF16)
    both = [TensorDescriptor.from_tensor(each, [16, 16]) for each in (x, y)]
    copy.warmup(*both, grid=(1,))[(1, 1, 1)](*both)
    same(y, torch.cat([x[8:], torch.zeros(8, 16)]))


def check_a_grid_may_be_sized_by_a_compiled_kernels_resources():
    x, y = torch.ones(4), torch.zeros(2)
    kernel = add.warmup(x, y, 4, 1.0, 4, num_warps=8, grid=(1,))
    kernel._init_handles()
    limits = triton.runtime.driver.active.utils.get_device_properties(0)
    by_registers = limits["max_num_regs"] // (kernel.n_regs * 32 * kernel.metadata.num_warps)
    programs = min(by_registers, limits["max_shared_mem"] // kernel.metadata.shared, 1)
    kernel[(programs, 1, 1)](x, y, 4, 1.0, 4)
    assert y.tolist() == [2, 2]


def check_a_graph_works_when_it_is_replayed_and_not_before():
    x, y, graph = torch.ones(4), torch.zeros(2), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()), torch.cuda.graph(graph):
        add[(1,)](x.add_(1) * 2, y, 4, 1.0, 4)
        z = y + torch.ones(2, device="cuda")
    assert (x[0], y[0]) == (1, 0)
    graph.replay()
    graph.replay()
    assert z.tolist() == [21, 21]


def check_everything_says_that_it_is_on_the_gpu():
    generator = torch.Generator(device="cuda").manual_seed(1)
    x = torch.randn(3, device="cuda:0", generator=generator).cuda().to("cuda", non_blocking=True)
    layer = torch.nn.Linear(3, 3, device=x.device).cuda().to(x.device)
    with torch.device("cuda"), torch.autocast("cuda"):
        y = layer(torch.ones(3))
    assert (y.is_cuda, y.device.type, y.dtype) == (True, "cuda", torch.float16)
    assert torch.cuda.is_available()
    assert torch.cuda.get_device_capability(x.device) == (8, 0)
    assert x.new_empty(2, device="cuda").isnan().all()


def check_a_custom_operation_for_cuda_runs():
    library = torch.library.Library("checks", "DEF")
    library.define("twice(Tensor x) -> Tensor")
    library.impl("twice", lambda x: x * torch.full((1,), 2, device=x.device), "CUDA")
    assert torch.ops.checks.twice(torch.ones(1)) == 2


if __name__ == "__main__":
    fake_cuda.emulate()
    fake_triton.emulate()
    run_checks(globals())
