import pytest

from runner.cli import audit_cases
from tests.runner.toy import HONEST

DROPS_TAIL = f"{HONEST}; y[64:] = 0"


def test_it_shows_which_cases_catch_which_mutant(toy, run_toy):
    toy.write("kernels/toy/mutants/drops_tail", DROPS_TAIL)
    toy.write("kernels/toy/mutants/zeros", "y[...] = 0")
    ran = run_toy(module=audit_cases)
    assert ran.status == 0
    assert ran.out.splitlines()[1:3] == [". B  small", "A B  large"]
    assert "A  drops_tail  caught by 1 of 2 cases" in ran.out


def test_a_mutant_that_only_random_contents_would_catch_survives(toy, run_toy):
    toy.write("kernels/toy/mutants/rounds", "y[...] = np.round(x) * factor")
    ran = run_toy(module=audit_cases)
    assert ran.status == 1
    assert "rounds  SURVIVES" in ran.out


@pytest.mark.parametrize("parts", [{"run": "1 / 0"}, {"top": "import no_such_library"}])
def test_a_broken_mutant_is_an_error_and_not_a_catch(toy, run_toy, parts):
    toy.write("kernels/toy/mutants/broken", **parts)
    ran = run_toy(module=audit_cases)
    assert (ran.status, "caught" in ran.out) == (2, False)
    assert "the mutant broken" in ran.err


def test_a_kernel_without_mutants_cannot_be_audited(run_toy):
    ran = run_toy(module=audit_cases)
    assert (ran.status, "has no mutants" in ran.err) == (2, True)
