"""What CUDA defines, as tests. They run on the emulator here and on a real GPU in tests/gpu."""

from pathlib import Path

import numpy as np
import pytest

from runner.devices.emulated.fake_cupy.kernels import Program

PROGRAM = Program(
    Path(__file__).with_name("conformance.cu").read_text(),
    ("-DEXTRA=100",),
    ("reverse<float, 64>", "reverse<int, 32>"),
)
LANES = np.arange(64)


def mask_of(flags):
    return sum(1 << lane for lane in np.flatnonzero(flags).tolist())


class Conformance:
    """A subclass provides the fixture `cupy`."""

    @pytest.fixture
    def module(self, cupy):
        return cupy.RawModule(
            code=PROGRAM.source, options=PROGRAM.options, name_expressions=PROGRAM.name_expressions
        )

    @pytest.fixture
    def launch(self, cupy, module):
        """Copies NumPy arrays to the device, and back after the launch."""

        def launch(name, grid, block, *arguments):
            passed = [cupy.asarray(a) if isinstance(a, np.ndarray) else a for a in arguments]
            module.get_function(name)(grid, block, tuple(passed))
            return [argument.get() for argument in passed if isinstance(argument, cupy.ndarray)]

        return launch

    def test_every_thread_of_a_three_dimensional_launch_runs_once(self, launch):
        ids = np.arange(30 * 42, dtype=np.uint32)
        [out] = launch("indices", (2, 3, 5), (7, 3, 2), np.zeros_like(ids))
        assert (out == ids * 32 + ids % 42 % 32).all()

    @pytest.mark.parametrize("width", [32, 8])
    def test_shuffles_stay_within_their_segment(self, launch, width):
        values = LANES + (LANES << 40)
        _, out = launch("shuffles", (1,), (64,), values, np.zeros((64, 4), np.int64), width)
        place = LANES % width
        sources = [
            LANES - place + 37 % width,
            np.where(place >= 3, LANES - 3, LANES),
            np.where(place + 3 < width, LANES + 3, LANES),
            # Only an earlier segment can be reached.
            np.where((LANES ^ 9) // width <= LANES // width, LANES ^ 9, LANES),
        ]
        assert (out == values[np.stack(sources, axis=1)]).all()

    def test_votes_count_only_the_lanes_of_their_mask(self, cupy, launch):
        if int(cupy.cuda.Device().compute_capability) < 70:
            pytest.skip("matching needs sm_70")
        lanes = LANES[:32]
        values = np.where(lanes % 2, lanes % 3, lanes // 2 % 2).astype(np.int32)
        _, out = launch("votes", (1,), (32,), values, np.zeros((32, 5), np.uint32))
        for lane in lanes:
            group = lanes % 2 == lane % 2
            assert out[lane].tolist() == [
                mask_of(group & (values > 0)),
                (values[group] == 2).any(),
                (values[group] < 2).all(),
                mask_of(group & (values == values[lane])),
                mask_of(group) if lane % 2 else 0,
            ]

    def test_warp_reductions_respect_the_sign(self, cupy, launch):
        if int(cupy.cuda.Device().compute_capability) < 80:
            pytest.skip("they need sm_80")
        values = (LANES[:32] * 7 - 100).astype(np.int32)
        _, out = launch("reductions", (1,), (32,), values, np.zeros((32, 4), np.int32))
        assert (out == [values.sum(), -100, -2, np.bitwise_xor.reduce(values)]).all()

    def test_nobody_waits_for_threads_that_have_exited(self, launch):
        [out] = launch("barriers", (1,), (128,), np.zeros(4, np.int32), np.uint32(70))
        assert out.tolist() == [24, 1, 1, 0b111111]

    def test_converged_lanes_can_share_an_atomic(self, launch):
        values = np.where(LANES % 3, LANES, 0).astype(np.int32)
        arrays = values, np.zeros(1, np.uint32), np.zeros(64, np.int32)
        _, [count], out = launch("compaction", (1,), (64,), *arrays)
        assert sorted(out[:count]) == list(values[values > 0])

    def test_atomics(self, launch):
        arrays = [np.zeros(4, dtype) for dtype in (np.int32, np.uint32, np.uint64, np.float32)]
        signed, unsigned, wide, real = launch("atomics", (3,), (41,), *arrays)
        assert signed.tolist() == [123 * 122 // 2, -123, -122, 122]
        assert unsigned.tolist() == [2**20 - 1, 123, 3, 7]
        assert (wide[0], real[0]) == (123 << 33, 61.5)

    def test_a_spin_lock_excludes(self, launch):
        _, total = launch("lock", (3,), (256,), np.zeros(1, np.int32), np.zeros(1, np.int32))
        assert total == 24

    def test_warps_can_poll_each_other(self, launch):
        assert launch("polling", (1,), (128,), np.zeros(4, np.int32))[0].tolist() == [3, 2, 1, 0]

    def test_a_block_can_wait_for_an_earlier_ticket(self, launch):
        _, totals = launch(
            "look_back", (50,), (1,), np.zeros(1, np.uint32), np.zeros(50, np.uint32)
        )
        assert (totals == np.arange(1, 51).cumsum()).all()

    def test_bit_intrinsics(self, launch):
        values = [0, 1, 0x80000000, 0xFFFFFFFF, 0x12345678, 0x00F00100]
        arrays = np.array(values, np.uint32), np.zeros((6, 8), np.uint32)
        for x, row in zip(values, launch("bits", (1,), (6,), *arrays)[1], strict=True):
            set_bits = [bit for bit in range(32) if x >> bit & 1]
            assert row.tolist() == [
                len(set_bits),
                32 - x.bit_length(),
                (x & -x).bit_length(),
                int(f"{x:032b}"[::-1], 2),
                x * 0x9E3779B9 >> 32,
                int.from_bytes(x.to_bytes(4, "big"), "little"),
                (x << 5 | x >> 27) % 2**32,
                set_bits[1] if len(set_bits) > 1 else 2**32 - 1,
            ]

    def test_arithmetic(self, launch):
        x = np.linspace(-4, 4, 64, dtype=np.float32)
        arrays = x, np.zeros((64, 6), np.float32), np.zeros(64, np.int32)
        _, out, whole = launch("arithmetic", (1,), (64,), *arrays)
        expected = [np.exp(x), abs(x) ** -0.5, x, np.tanh(x), x, x.clip(0, 1)]
        np.testing.assert_allclose(out, np.stack(expected, axis=1), rtol=1e-6)
        assert (whole == np.rint(x * np.float32(1e9)).astype(float).clip(-(2**31), 2**31 - 1)).all()

    def test_cupy_flushes_denormals_in_kernels_and_not_on_the_host(self, launch):
        tiny = np.array([1e-42], np.float32)
        assert launch("denormals", (1,), (1,), tiny, np.ones(1, np.int32))[1] == 0
        assert tiny * 2 > 0

    def test_sixteen_bit_floats_round_to_even(self, launch):
        every = np.arange(2**16, dtype=np.uint16).view(np.float16)
        with np.errstate(all="ignore"):
            # Exactly between two halves, and a step to either side.
            between = (every.astype(np.float32) + np.roll(every, -1).astype(np.float32)) / 2
            steps = np.resize(np.array([0, 0, 1, 0, 2**32 - 1], np.uint32), every.size)
            floats = (between.view(np.uint32) + steps).view(np.float32)
            floats[:2] = 65519.9, 65520
            shapes = [(np.float16, 1), (np.float32, 1), (np.float16, 2), (np.uint16, 1)]
            outputs = [np.zeros((every.size, n), dtype).squeeze() for dtype, n in shapes]
            *_, rounded, widened, products, brain = launch(
                "halves", (256,), (256,), floats, every, *outputs
            )
            np.testing.assert_array_equal(rounded, floats.astype(np.float16))
            np.testing.assert_array_equal(widened, every.astype(np.float32))
            np.testing.assert_array_equal(products, np.stack([every, rounded], axis=1) * 3)
        bits, finite = floats.view(np.uint32), np.isfinite(floats)
        assert (brain == (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)[finite].all()

    def test_cooperative_tiles(self, launch):
        values = (LANES % 5 - 2).astype(np.int32)
        _, out = launch("tiles", (1,), (64,), values, np.zeros((8, 8, 3), np.int32))
        for number, tile in enumerate(values.reshape(8, 8)):
            assert (out[number] == [tile.sum(), mask_of(tile > 0), number]).all()

    def test_scans_and_groups_whose_size_is_not_constant(self, launch):
        [out] = launch("groups", (1,), (64,), np.zeros((64, 4), np.int32))
        assert (
            [LANES % 16 * 2, LANES % 4 + LANES % 32 // 2 * 10, LANES * 0, LANES % 3 == 0] == out.T
        ).all()

    @pytest.mark.parametrize(("ctype", "dtype", "size"), [("float", "f4", 64), ("int", "i4", 32)])
    def test_templates_macros_structs_constants_and_shared_memory(
        self, cupy, module, ctype, dtype, size
    ):
        bias = cupy.ndarray((2,), np.int32, module.get_global("kBias"))
        bias.set(np.array([0, 1000], np.int32))
        values = np.arange(3 * size, dtype=dtype).reshape(3, size)
        out = cupy.empty(values.shape, dtype)
        affine = np.array([(2.0, 5)], [("scale", "f4"), ("offset", "i4")])
        kernel = module.get_function(f"reverse<{ctype}, {size}>")
        kernel((3,), (size,), (cupy.asarray(values), out, affine), shared_mem=4 * size)
        assert (out.get() == values[:, ::-1] * 2 + 1105).all()
