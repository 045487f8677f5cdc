"""The CUDA implementations, on the emulated device."""

from itertools import product

import numpy as np
import pytest

from runner.devices.emulated.fake_cupy.package import installed
from tests.runner.devices.emulated.emulation import run_emulated
from tests.zoo.kernels.workloads import (
    DTYPES,
    KERNELS_AND_DTYPES,
    NAMES,
    WITH_BFLOAT16,
    Workload,
    awkward,
    bundled,
    kernel,
    sized,
    smoke,
)
from zoo.problems.loading import load_module

both = pytest.mark.parametrize("design", ["simple", "tuned"])

# Aligned sizes that take several blocks, and each kernel's most involved path.
SEVERAL_BLOCKS = {
    "softmax": [2, 17_000],
    "rmsnorm": [7, 520],
    "reduce_sum": [70_000],
    "prefix_sum": [40_000],
    "topk": [2, 9000, 3],
    "matmul": [40, 136, 24],
}


def path_of(name, design):
    return kernel(name).implementations("cuda")[design]


def check(work, design, **settings):
    outputs = run_emulated(path_of(work.name, design), work.case.signature, work.inputs, **settings)
    assert work.fault(outputs) is None


def check_calls(cupy, module, works, offset=0):
    """One prepared `run` on each of `works`, with arrays `offset` elements out of alignment."""
    run = module.prepare(works[0].case.signature)

    def place(array):
        padded = np.concatenate([np.zeros(offset, array.dtype), array.ravel()])
        return cupy.asarray(padded)[offset:].reshape(array.shape)

    for work in works:
        outputs = {key: place(np.full_like(array, 77)) for key, array in work.expected.items()}
        run({key: place(array) for key, array in work.inputs.items()}, outputs)
        assert work.fault({key: array.get() for key, array in outputs.items()}) is None


@both
@pytest.mark.parametrize("name", NAMES)
def test_the_smoke_cases_pass(name, design):
    for work in smoke(name):
        check(work, design)


@both
@pytest.mark.parametrize(("name", "dtype"), KERNELS_AND_DTYPES)
def test_awkward_sizes_pass_in_any_order_of_threads(name, dtype, design):
    for seed, work in enumerate(awkward(name, dtype, 12)):
        check(work, design, seed=seed)


@both
@pytest.mark.parametrize("name", NAMES)
def test_every_declared_tunable_value_passes(name, design):
    with installed():
        tunables = load_module(path_of(name, design)).TUNABLES
    for key, values in tunables.items():
        for value in values:
            check(sized(name, "float32", SEVERAL_BLOCKS[name], **{key: value}), design)


@both
@pytest.mark.parametrize("name", [name for name in NAMES if name != "matmul"])
def test_an_unusable_workgroup_size_is_unsupported(name, design):
    with pytest.raises(NotImplementedError, match="WORKGROUP_SIZE"):
        check(sized(name, "float32", SEVERAL_BLOCKS[name], WORKGROUP_SIZE=100), design)


@pytest.mark.parametrize("dtype", DTYPES["matmul"])
def test_the_tuned_matmul_is_unsupported_before_turing(dtype):
    work = sized("matmul", dtype, SEVERAL_BLOCKS["matmul"])
    check(work, "tuned", arch=75)
    with pytest.raises(NotImplementedError, match=r"compute capability 7\.5"):
        check(work, "tuned", arch=70)


@both
@pytest.mark.parametrize("name", WITH_BFLOAT16)
def test_the_small_bfloat16_cases_pass_with_and_without_their_tensor_cores(name, design):
    small = [work for work in bundled(name, 2**16) if work.case.dtype == "bfloat16"]
    assert small
    for work, arch in product(small, (75, 90) if name == "matmul" else (90,)):
        check(work, design, arch=arch)


@pytest.mark.parametrize("offset", [0, 1], ids=["aligned", "unaligned"])
@pytest.mark.parametrize(("name", "dtype"), KERNELS_AND_DTYPES)
def test_a_call_leaves_nothing_behind_that_spoils_the_next(name, dtype, offset):
    own = sized(name, dtype, SEVERAL_BLOCKS[name])
    with installed() as cupy:
        module = load_module(path_of(name, "tuned"))
        check_calls(cupy, module, [own, own.redrawn(1), own.redrawn(2)], offset)


@pytest.mark.parametrize(
    ("name", "design", "sizes"),
    [
        ("softmax", "tuned", [1, 66_000]),  # More segments than threads.
        ("rmsnorm", "tuned", [2, 33_000]),  # More than the registers hold.
        ("prefix_sum", "simple", [64 * 64 + 1]),  # Three levels.
        ("topk", "tuned", [1, 40_000, 250]),  # Four rounds.
        ("topk", "tuned", [1, 1100, 1100]),
        ("topk", "tuned", [5, 256, 32]),
        ("topk", "tuned", [5, 256, 33]),
        ("matmul", "tuned", [264, 40, 264]),  # Enough tiles that k stays whole.
    ],
)
def test_paths_that_only_some_sizes_take(name, design, sizes):
    for dtype in DTYPES[name]:
        check(sized(name, dtype, sizes, WORKGROUP_SIZE=64), design)


@pytest.mark.parametrize("lag_bytes", [0, 40_000])
def test_softmax_blocks_that_both_measure_and_normalise(lag_bytes):
    own = sized("softmax", "float32", [4, 8204])
    with installed() as cupy:
        module = load_module(path_of("softmax", "tuned"))
        module.LAG_BYTES = lag_bytes
        check_calls(cupy, module, [own, own.redrawn(1)])


@both
@pytest.mark.parametrize("columns", [40, 300])
@pytest.mark.parametrize("dtype", DTYPES["topk"])
def test_topk_orders_subnormals_infinities_and_zeros(dtype, columns, design):
    tiny = np.finfo(dtype).smallest_subnormal
    values = np.array([0, tiny, 2 * tiny, 1, np.finfo(dtype).max, np.inf], dtype)
    x = np.random.default_rng(0).choice(np.concatenate([values, -values]), (2, columns))
    case = sized("topk", dtype, [2, columns, columns * 3 // 4]).case
    check(Workload("topk", case, {"x": x}), design)


LOOK_BACK_PROBE = """
extern "C" __global__ void probe(Status* statuses, int tile, unsigned* before) {
    before[threadIdx.x] = look_back<unsigned>(statuses, tile, 5, 7u);
}"""


@pytest.mark.parametrize("finished", [0, 1, 35, 36, 37, 68, 69, 100])
def test_the_scan_looks_back_past_tiles_that_have_only_their_own_sum(finished):
    """Emulated blocks run one at a time, so a whole scan always finds the tile before finished."""
    sums = np.arange(1, 101, dtype=np.uint64) ** 2
    own_sum, whole_prefix = 11 << 32, 12 << 32
    words = np.where(np.arange(100) < finished, whole_prefix + sums.cumsum(), own_sum + sums)
    source = path_of("prefix_sum", "tuned").with_suffix(".cu").read_text() + LOOK_BACK_PROBE
    with installed() as cupy:
        statuses, before = cupy.asarray(np.append(words, words[0])), cupy.empty(32, np.uint32)
        cupy.RawKernel(source, "probe")((1,), (32,), (statuses, np.int32(100), before))
        assert before.get().tolist() == [sums.sum()] * 32
        assert statuses.get()[100] == whole_prefix + sums.sum() + 7
