"""The PyTorch and Triton examples, on the runner's buffers and stream."""

from importlib.util import find_spec

import pytest

from runner.measuring.process import Entrant
from runner.plan import Plan
from runner.suite import run_plan
from tests.conftest import ROOT
from zoo.cases import select
from zoo.catalog import find_kernel
from zoo.results import Status

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("library", ["torch", "triton"])
def test_an_example_passes_the_smoke_cases(gpu, library):
    if not (find_spec("torch") and find_spec(library)):
        pytest.skip(f"install torch and {library}")
    path = ROOT / "examples" / "implementations" / f"softmax_{library}.py"
    kernel, entrants = find_kernel("softmax"), [Entrant(path.stem, path)]
    cases = select(kernel.cases, preset="smoke")
    [ran] = run_plan(Plan(kernel=kernel, cases=cases, entrants=entrants, device=gpu)).submissions
    assert [case.status for case in ran.cases] == [Status.PASSED] * len(cases), ran.cases
