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


def apart(folder: Path, quick: bool) -> list[bool]:
    scores = gate_live.measure_apart(folder, 2 if quick else 20)
    rows = [
        [score.name, code, *(str(sum(c.outcome is end for c in found)) for end in Outcome)]
        for score in scores
        for code, found in (("unchanged", score.unchanged), ("15% more work", score.slowed))
    ]
    titles = ["Rule", "Code", *(outcome.capitalize() for outcome in Outcome)]
    print(markdown.table(titles, [False, False, True, True, True], rows))
    is_calm = 10 * scores[0].count(Outcome.REGRESSION) <= len(scores[0].unchanged)
    return [_target("with one run a side, at most 2 of 20 unchanged are a regression", is_calm)]


def speedups(folder: Path, quick: bool) -> list[bool]:
    from benchmarks import gate_speedups

    entries = gate_speedups.measure(folder, 5 if quick else 100)
    groups = {kind: [e for e in entries if e.kind == kind] for kind in ("copy", "1.3x", "1.1x")}
    quiet = [entry for entry in groups["1.1x"] if entry.noise <= gate_speedups.QUIET_NOISE]
    groups["1.1x, in a quiet run"] = quiet
    judges = list(entries[0].is_faster)
    rows = [
        [kind, *(f"{sum(e.is_faster[judge] for e in own)} of {len(own)}" for judge in judges)]
        for kind, own in groups.items()
    ]
    print(markdown.table(["Counts as faster", *judges], [False, *[True] * len(judges)], rows))
    copies, large, _, small = ([e.is_faster["Standings"] for e in own] for own in groups.values())
    return [
        _target("at most 5 of 100 copies count as faster", 20 * sum(copies) <= len(copies)),
        _target("9 of 10 gains of 1.3x count", sum(large) >= 0.9 * len(large)),
        _target("9 of 10 gains of 1.1x in a quiet run count", sum(small) >= 0.9 * len(small) > 0),
    ]


def history(quick: bool, seed: int) -> list[bool]:
    from benchmarks import gate_history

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


def _set_up_django() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "leaderboard.site.settings"
    django.setup()
    from leaderboard.site.database import prepare_database

    prepare_database()


def _target(name: str, is_met: bool) -> bool:
    print(f"{'met' if is_met else 'MISSED'}: {name}\n", flush=True)
    return is_met


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few runs, too few to prove much")
    parser.add_argument("--only", choices=["live", "apart", "speedups", "history"], help="one part")
    parser.add_argument("--seed", type=int, default=0, help="of the histories")
    options = parser.parse_args()
    started = time.monotonic()
    results: list[bool] = []
    with tempfile.TemporaryDirectory(prefix="zoo-gate-") as folder:
        # Nothing may reach the user's own database or broker.
        os.environ.update(ZOO_DATA_DIR=folder, CELERY_BROKER_URL="")
        os.environ.pop("DATABASE_URL", None)
        try:
            if options.only in (None, "live"):
                results += live(Path(folder), options.quick)
            if options.only in (None, "apart"):
                results += apart(Path(folder), options.quick)
            if options.only not in ("live", "apart"):
                _set_up_django()
            if options.only in (None, "speedups"):
                results += speedups(Path(folder), options.quick)
            if options.only in (None, "history"):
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
