"""Measure how well regressions are caught, beside oneDNN's rule: python -m benchmarks.gate

Exit status: 0 all targets are met, 1 one is missed, 2 the run broke.
"""

import os
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

if not __package__:  # run as a file, in a checkout that is not installed
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

import django

from benchmarks import gate_live
from runner.cli.command import FAILED, FAULT, FINE, INTERRUPTED
from runner.console import say
from zoo import markdown
from zoo.compare.model import Outcome


def live(folder: Path, quick: bool) -> list[bool]:
    scores = gate_live.measure(folder, *((2, 2) if quick else (20, 2)))
    titles = ["Rule", "Unchanged code failed", "Inconclusive", "5% slowdown found"]
    rows = [
        [
            score.name,
            f"{score.count(Outcome.REGRESSION)} of {len(score.unchanged)} runs",
            str(score.count(Outcome.INCONCLUSIVE)),
            f"{score.found_share:.1%} of {gate_live.CASE_COUNT * len(score.slowed)} cases",
        ]
        for score in scores
    ]
    ours = scores[0]
    print(markdown.table(titles, [False, True, True, True], rows))
    print(f"Doing 5% more work made the median case {ours.measured_slowdown:.2%} slower.\n")
    # An inconclusive run stops a pull request too.
    stopped = len(ours.unchanged) - ours.count(Outcome.PASS)
    return [
        _target("unchanged code fails at most 1 of 20 runs", 20 * stopped <= len(ours.unchanged)),
        _target("a 5% slowdown is found in at least 90% of cases", ours.found_share >= 0.9),
    ]


def history(quick: bool, seed: int) -> list[bool]:
    os.environ["DJANGO_SETTINGS_MODULE"] = "leaderboard.site.settings"
    django.setup()
    from benchmarks import gate_history
    from leaderboard.site.database import prepare_database

    prepare_database()
    say("Uploading the seeded histories.")
    scores = gate_history.measure(*((1, 3) if quick else (5, 30)), seed)
    titles = ["Judge", "False alerts", "5% steps at the right commit", "Alerts at other commits"]
    rows = [
        [
            score.name,
            f"{score.false_count} in {score.submission_count} submissions",
            f"{score.placed_count} of {len(score.steps)}",
            str(score.stray_count),
        ]
        for score in scores
    ]
    ours = scores[0]
    print(markdown.table(titles, [False, True, True, True], rows))
    is_quiet = 100 * ours.false_count <= ours.submission_count
    return [
        _target("at most one false alert in 100 submissions", is_quiet),
        _target("each 5% step is placed at the right commit", ours.placed_count == len(ours.steps)),
    ]


def _target(name: str, is_met: bool) -> bool:
    print(f"{'met' if is_met else 'MISSED'}: {name}\n", flush=True)
    return is_met


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few runs, too few to prove much")
    parser.add_argument("--only", choices=["live", "history"], help="one of the two parts")
    parser.add_argument("--seed", type=int, default=0, help="of the histories")
    options = parser.parse_args()
    started = time.monotonic()
    results: list[bool] = []
    with tempfile.TemporaryDirectory(prefix="zoo-gate-") as folder:
        # Nothing may reach the user's own database or broker.
        os.environ.update(ZOO_DATA_DIR=folder, CELERY_BROKER_URL="")
        os.environ.pop("DATABASE_URL", None)
        try:
            if options.only != "history":
                results += live(Path(folder), options.quick)
            if options.only != "live":
                results += history(options.quick, options.seed)
        except OSError as error:
            say(f"error: {error}")
            return FAULT
        except KeyboardInterrupt:
            return INTERRUPTED
    print(f"Took {time.monotonic() - started:.0f} s.")
    return FINE if all(results) else FAILED


if __name__ == "__main__":
    sys.exit(main())
