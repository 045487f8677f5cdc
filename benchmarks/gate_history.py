"""Alerts on seeded histories, through the server's own ingest and analysis. Needs Django set up."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np

from leaderboard.alerts.analysis import analyse_changes
from leaderboard.alerts.models import Alert
from leaderboard.ingest.upload import ingest
from leaderboard.models.tokens import account_named
from runner.console import say
from zoo import documents, markdown
from zoo.compare.comparing import compare
from zoo.compare.model import Outcome, Rule
from zoo.metrics import TIME, Metric
from zoo.results import CaseResult, Commit, DeviceModel, Implementation, RunResult
from zoo.stats.changepoints import Floats

CASE_COUNT = 50
NOISE = 0.01
STEP = 0.05
_RUNS_BETWEEN_STEPS = 12
_CASES_IN_A_STEP = (1, 5, 50)
_RUNS_IN_A_QUIET_HISTORY = 100


def history(quick: bool, seed: int) -> Iterator[tuple[str, bool]]:
    """The server's alerts, and oneDNN's rule between each run and the one before."""
    say("Uploading the seeded histories.")
    quiet_count, step_count = (1, 3) if quick else (5, 30)
    random = np.random.default_rng(seed)
    quiet = [
        list(_history(f"quiet-{number}", np.ones((_RUNS_IN_A_QUIET_HISTORY, CASE_COUNT)), random))
        for number in range(quiet_count)
    ]
    levels = np.ones(((step_count + 1) * _RUNS_BETWEEN_STEPS, CASE_COUNT))
    steps = range(_RUNS_BETWEEN_STEPS, len(levels), _RUNS_BETWEEN_STEPS)
    for number, run in enumerate(steps):
        count = _CASES_IN_A_STEP[number % len(_CASES_IN_A_STEP)]
        levels[run:, random.choice(CASE_COUNT, count, replace=False)] *= 1 + STEP
    stepped = list(_history("stepped", levels, random))
    # A judge gives the numbers of the runs that it blames.
    false_counts = {
        "alerts": sum(len(set().union(*_alerts_after_each_upload(runs))) for runs in quiet),
        "oneDNN's rule": sum(len(_blamed_by_onednn(runs)) for runs in quiet),
    }
    blamed = {
        "alerts": list(_alerts_after_each_upload(stepped))[-1],
        "oneDNN's rule": _blamed_by_onednn(stepped),
    }
    total = sum(map(len, quiet))
    titles = ["Judge", "False alerts", "5% steps at the right commit", "Alerts at other commits"]
    rows = [
        [
            judge,
            f"{false_counts[judge]} in {total} submissions",
            f"{len(numbers.intersection(steps))} of {step_count}",
            str(len(numbers.difference(steps))),
        ]
        for judge, numbers in blamed.items()
    ]
    print(markdown.table(titles, [False, True, True, True], rows))
    yield "at most one false alert in 100 submissions", 100 * false_counts["alerts"] <= total
    yield "each 5% step is placed at the right commit", blamed["alerts"].issuperset(steps)


def _history(kernel: str, levels: Floats, random: np.random.Generator) -> Iterator[RunResult]:
    times = levels * np.geomspace(1e-5, 1e-2, CASE_COUNT) * random.normal(1, NOISE, levels.shape)
    for number, row in enumerate(times.tolist()):
        yield RunResult(
            kernel_id=kernel,
            ran_at=datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=number),
            runner_id="seeded",
            arch="none",
            implementation=Implementation("seeded"),
            device=DeviceModel("none"),
            commit=Commit(str(number)),
            cases=tuple(
                CaseResult(
                    id=f"case-{index}",
                    correctness="passed",
                    accept=True,
                    accept_reason="ok",
                    metrics=(Metric(TIME, time_s),),
                )
                for index, time_s in enumerate(row)
            ),
        )


def _alerts_after_each_upload(runs: list[RunResult]) -> Iterator[set[int]]:
    account = account_named("benchmark")
    shown = Alert.objects.filter(submission__kernel__name=runs[0].kernel_id, retracted=False)
    for run in runs:
        ingest(documents.dumps(run).encode(), account)
        analyse_changes()
        yield set(map(int, shown.values_list("submission__commit_id", flat=True)))


def _blamed_by_onednn(runs: list[RunResult]) -> set[int]:
    return {
        number
        for number, (base, new) in enumerate(pairwise(runs), start=1)
        if compare([base], [new], Rule.ONEDNN).outcome is Outcome.REGRESSION
    }
