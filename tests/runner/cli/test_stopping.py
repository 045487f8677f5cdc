"""--min-samples, --min-time, --max-noise and --list."""

from argparse import ArgumentParser

import pytest

from runner.cli import run_benchmarks
from runner.cli.command import execute
from runner.measuring.sampling import median_uncertainty
from tests.runner.toy import HONEST


@pytest.fixture
def samples(toy, run_toy):
    def run(pause, *arguments):
        path = toy.write("mine", f"time.sleep({pause}); {HONEST}", top="import random")
        ran = run_toy("--implementation", path, "--case", "small", "--output", "-", *arguments)
        assert ran.status == 0, ran.err
        return ran.documents["mine"]["cases"][0]["samples"], ran.err

    return run


@pytest.mark.parametrize(("pause_s", "count"), [(0, 600), (0.025, 14), (0.11, 2)])
def test_min_samples_overrides_the_budget_and_the_default(samples, pause_s, count):
    taken, said = samples(pause_s, "--min-samples", count)
    assert (len(taken), "warning" in said) == (count, False)


def test_min_time_is_what_the_samples_add_up_to(samples):
    taken, said = samples(0.012, "--min-time", 0.5)
    assert (sum(taken) >= 0.5, "warning" in said) == (True, False)


def test_max_noise_samples_until_the_time_is_known_that_well(samples):
    taken, said = samples("random.uniform(0.011, 0.02)", "--max-noise", "6%")
    assert len(taken) >= 30
    assert (median_uncertainty(taken) <= 0.06, "warning" in said) == (True, False)


@pytest.mark.parametrize(
    ("flag", "value"), [("--min-samples", 5000), ("--min-time", 100), ("--max-noise", 0.0001)]
)
def test_what_the_deadline_does_not_allow_is_a_warning_and_no_failure(samples, flag, value):
    _, said = samples(0.011, flag, value, "--timeout", 2)
    assert f"{flag} {value} was not reached for 1 of 1 times; a longer --timeout" in said


def test_a_time_that_no_number_of_samples_could_reach_does_not_blame_the_deadline(samples):
    _, said = samples(0, "--min-time", 500, "--timeout", 1)
    assert "keeps at most 10,000 samples. For example, small has " in said


@pytest.mark.parametrize(
    "given",
    [
        *("--min-samples=0", "--min-samples=2.5", "--min-samples=10001", "--min-time=-1"),
        *("--min-time=5ms", "--min-time=inf", "--max-noise=0", "--max-noise=nan"),
    ],
)
def test_a_bad_value_is_refused(run_toy, capsys, given):
    with pytest.raises(SystemExit, match="2"):
        run_toy(given)
    assert f"argument {given.partition('=')[0]}: must be" in capsys.readouterr().err


def test_list_shows_what_would_run_and_runs_nothing(toy, run_toy):
    toy.write("kernels/toy/implementations/cpu/other", top="open('loaded', 'w')")
    (toy.folder / "reference.py").write_text("raise SystemExit")
    ran = run_toy("--list", "--preset", "smoke")
    lines = [line.split() for line in ran.out.splitlines()]
    assert ran.status == 0
    assert ["plain", "baseline", str(toy.folder / "implementations/cpu/plain.py")] in lines
    assert ["small", "smoke", "x=float32[64]"] in lines
    assert "other" in ran.out
    assert "large" not in ran.out
    assert not (toy.root / "data").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "said"), [(["--list"], 0, "toy"), ([], 2, "--kernel is required")]
)
def test_only_list_needs_no_kernel(toy, capsys, arguments, status, said):
    parser = ArgumentParser()
    run_benchmarks.add_arguments(parser)
    assert execute(run_benchmarks, parser.parse_args(arguments)) == status
    assert said in "".join(capsys.readouterr())
