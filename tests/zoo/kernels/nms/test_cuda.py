"""The CUDA designs on the emulated device, at the sizes where their code changes course."""

import re

import numpy as np
import pytest

from tests.runner.devices.emulated.emulation import run_emulated
from tests.runner.toolchain.nvrtc import compile_with_nvrtc, programs_of
from tests.zoo.kernels.nms.problems import DESIGNS, NMS, hard_problems, problem, random_problem
from tests.zoo.kernels.workloads import workload
from zoo.cases import select

FILES = NMS.implementations("cuda")
HARD = hard_problems()


def check(design, drawn, **settings):
    outputs = run_emulated(FILES[design], drawn.signature, drawn.inputs, **settings)
    np.testing.assert_array_equal(outputs["selected_indices"], drawn.expected(), str(settings))


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("boundary", [1, 32, 64, 128, 256, 512, 1024, 2048, 4096])
def test_sizes_around_each_boundary(design, boundary):
    rng = np.random.default_rng(boundary)
    limits = [1, 3, 9, 33] if design == "argmax" else [3, 32, 33, 100, 129, 200]
    for seed, count in enumerate(2 * [boundary - 1, boundary, boundary + 1]):
        threads = [32, 64, 128, 256, 512, None][rng.integers(6)]
        groups = (1, 1) if boundary > 1024 else None
        drawn = random_problem(seed, count, rng.choice(limits), groups=groups, threads=threads)
        check(design, drawn, seed=seed)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", HARD)
def test_hard_problems_twice_over(design, name):
    check(design, HARD[name], calls=2, seed=len(name))


@pytest.mark.parametrize("design", [*DESIGNS, "by_shape"])
def test_the_case_with_infinite_scores(design):
    [case] = select(NMS.cases, ["extreme_scores*"])
    work = workload("nms", case)
    assert work.fault(run_emulated(FILES[design], case.signature, work.inputs)) is None


@pytest.mark.parametrize(
    ("glob", "design"),
    [
        ("private_flags_n32769*", "argmax"),
        ("yolov8*evaluated", "select_tile"),
        ("*n8400_c80_k100_mixed", "select_tile"),
        ("proposals*", "bitmask"),
        ("*4096_boxes_max_keep*", "bitmask"),
    ],
)
def test_by_shape_picks_the_design_meant_for_the_shape(glob, design):
    signatures = [case.signature for case in select(NMS.cases, [glob])]
    assert programs_of(FILES["by_shape"], signatures) == programs_of(FILES[design], signatures)


def test_a_block_size_that_the_designs_cannot_use_is_unsupported():
    odd = problem([[[0, 0, 1, 1]]], [[[1]]], 1, threads=96)
    with pytest.raises(NotImplementedError, match="WORKGROUP_SIZE is 96"):
        check("by_shape", odd)


@pytest.mark.parametrize("arch", [90, 100], ids="sm_{}".format)  # They have different compilers.
@pytest.mark.parametrize("design", DESIGNS)
def test_nothing_flushes_denormals_or_fuses_but_the_quick_tests(design, arch):
    """The emulated device runs the host's arithmetic, so this looks at what a GPU would run."""
    [program] = programs_of(FILES[design], [NMS.cases[0].signature])
    instructions = set(
        re.findall(r"^\s*([a-z][\w.]*\.f32)\s", compile_with_nvrtc(program, arch).ptx, re.M)
    )
    exact = {"add.rn.f32", "sub.rn.f32", "mul.rn.f32", "div.rn.f32", "min.f32", "max.f32"}
    arithmetic = {name for name in instructions if not re.match(r"(ld|st|mov|selp)\.", name)}
    # Flushing can only turn a >= from false to true, and an exact test follows each of those.
    assert arithmetic - {"setp.ge.ftz.f32", "setp.ltu.ftz.f32"} == exact
