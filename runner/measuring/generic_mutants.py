"""Wrong answers that suit any problem, for those that come with no mutants of their own."""

from collections.abc import Iterator, Mapping

import numpy as np

from runner.devices.layout import POISONS
from runner.measuring.workload import Workload
from zoo.cases import Array

_TAIL_SHARE = 1 / 32


def generic_verdicts(workload: Workload) -> Iterator[tuple[str, bool]]:
    """Each mutant that applies to the case, and whether the case catches it."""
    expected = workload.own.expected
    assert expected is not None
    inputs = workload.input_layout.unpack(workload.own.block)
    answers = {
        "zeros": {name: np.zeros_like(right) for name, right in expected.outputs.items()},
        "the_input": _the_input(inputs, expected.outputs),
        "dropped_tail": {name: _without_tail(right) for name, right in expected.outputs.items()},
    }
    for name, answer in answers.items():
        if answer:
            yield name, expected.judge(answer, POISONS[0]).symptom is not None


def _the_input(inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> dict[str, Array]:
    """Nothing, unless each output has an input of its shape."""
    alike = {
        name: next((given for given in inputs.values() if given.shape == right.shape), None)
        for name, right in outputs.items()
    }
    found = {n: given.astype(outputs[n].dtype) for n, given in alike.items() if given is not None}
    return found if len(found) == len(outputs) else {}


def _without_tail(right: Array) -> Array:
    answer = right.copy()
    answer.reshape(-1)[int(right.size * (1 - _TAIL_SHARE)) :] = 0
    return answer
