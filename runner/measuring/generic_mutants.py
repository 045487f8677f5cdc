"""Wrong answers that suit any problem, for those that come with no mutants of their own."""

from collections.abc import Iterator

from runner.measuring import telling
from runner.measuring.workload import Inputs, Workload

_NAMES = {telling.ZEROS: "zeros", telling.PREVIOUS: "a_fixed_answer", telling.INPUT: "the_input"}
_TAIL_SHARE = 1 / 32


def generic_verdicts(workload: Workload) -> Iterator[tuple[str, bool]]:
    """Each mutant that applies to the case, and whether a run's checks catch it."""
    checks, outputs = telling.fresh_checks(workload), set(workload.output_layout.tensors)
    for kind, name in _NAMES.items():
        if {lazy.output for lazy in telling.lazy_answers(workload) if lazy.kind == kind} == outputs:
            yield name, {lazy.output for lazy in checks.passing if lazy.kind == kind} != outputs
    yield "dropped_tail", any(map(_needs_its_tail, [workload.own, *checks.draws]))


def _needs_its_tail(contents: Inputs) -> bool:
    assert contents.expected is not None
    for name, right in contents.answer.items():
        answer = right.copy()
        answer.reshape(-1)[int(right.size * (1 - _TAIL_SHARE)) :] = 0
        if not contents.expected.accepts(name, answer):
            return True
    return False
