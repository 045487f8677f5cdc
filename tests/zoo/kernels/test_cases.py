import ast
from collections import Counter

import pytest

from tests.zoo.kernels.workloads import DTYPES, NAMES, WITH_BFLOAT16, bundled, kernel
from zoo.cases import select

H100_L2_BYTES = 50 * 2**20


def in_preset(name, preset):
    return [case for case in kernel(name).cases if preset in case.presets]


def tensors(case):
    return [*case.signature.inputs.values(), *case.signature.outputs.values()]


@pytest.mark.parametrize("name", NAMES)
def test_cases_are_explained_and_cover_both_dtypes(name):
    cases = kernel(name).cases
    assert len(cases) >= 15
    assert all(case.notes for case in cases)
    assert len({case.fingerprint for case in cases}) == len(cases)
    assert sum(case.primary for case in cases) == 1
    for chosen in (select(cases), in_preset(name, "smoke")):
        assert {tensors(case)[0].dtype.name for case in chosen} == set(DTYPES[name])
    assert in_preset(name, "models")
    assert in_preset(name, "awkward")


@pytest.mark.parametrize("name", NAMES)
def test_formulas_count_each_tensor_once(name):
    for case in kernel(name).cases:
        assert case.bytes_per_call == sum(tensor.nbytes for tensor in tensors(case)), case.name
        assert case.flops_per_call >= tensors(case)[0].size


@pytest.mark.parametrize("name", NAMES)
def test_the_sweep_varies_one_dimension_from_tiny_to_well_past_l2(name):
    sweep = in_preset(name, "sweep")
    lengths = zip(*(tensors(case)[0].shape for case in sweep), strict=True)
    assert Counter(len(set(axis)) > 1 for axis in lengths)[True] == 1
    assert sweep[0].bytes_per_call < 2 * 2**20
    assert "large" in sweep[-1].presets


@pytest.mark.parametrize("name", NAMES)
def test_large_means_at_least_twice_l2(name):
    for case in select(kernel(name).cases):
        assert ("large" in case.presets) == (case.bytes_per_call > 2 * H100_L2_BYTES), case.name
        assert max(tensor.nbytes for tensor in tensors(case)) <= 256 * 2**20


@pytest.mark.parametrize("name", NAMES)
def test_fresh_contents_change_the_answer(name):
    for own in bundled(name, 2**16):
        if own.case.name != "single-column-f32":
            assert own.redrawn(1).fault(own.expected), own.case.name


@pytest.mark.parametrize("name", NAMES)
def test_baselines_exist_and_every_implementation_says_what_it_is(name):
    folder = kernel(name)
    assert folder.baselines == {"cpu": "numpy", "cuda": "cupy"}
    cpu, cuda = folder.implementations("cpu"), folder.implementations("cuda")
    assert {"numpy"} < set(cpu)
    assert {"cupy", "torch", "simple", "tuned"} <= set(cuda)
    for path in [*cpu.values(), *cuda.values(), *folder.mutants().values()]:
        assert ast.get_docstring(ast.parse(path.read_text())), path


@pytest.mark.parametrize("name", WITH_BFLOAT16)
def test_the_bfloat16_cases_cost_no_existing_implementation_its_rank(name):
    cases = [case for case in kernel(name).cases if case.dtype == "bfloat16"]
    assert {(case.ranked, case.presets) for case in cases} == {(False, ("bf16",))}
    assert len(select(kernel(name).cases)) == len(kernel(name).cases) - len(cases)


def test_the_distinct_preset_holds_the_cases_that_promise_no_ties():
    for case in kernel("topk").cases:
        assert ("distinct" in case.presets) == case.signature.attrs.get("distinct", False)
