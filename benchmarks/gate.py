"""Measure how well regressions are caught, beside oneDNN's rule: python -m benchmarks.gate

Exit status: 0 all targets are met, 1 one is missed, 2 the run broke.
"""

import os
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

if not __package__:  # run as a file, in a checkout that is not installed
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

import django

from runner.cli.command import FAILED, FAULT, FINE, INTERRUPTED
from runner.console import say


def _targets(folder: Path, options: Namespace) -> Iterator[tuple[str, bool]]:
    """Each part prints its table, and then gives its targets with whether they are met."""
    # Nothing may reach the user's own database or broker.
    os.environ.update(ZOO_DATA_DIR=str(folder), CELERY_BROKER_URL="")
    os.environ.pop("DATABASE_URL", None)
    os.environ["DJANGO_SETTINGS_MODULE"] = "leaderboard.site.settings"
    django.setup()
    from benchmarks import gate_history, gate_live, gate_speedups
    from leaderboard.site.database import prepare_database

    prepare_database()
    parts = {
        "live": gate_live.in_turns(folder, options.quick),
        "apart": gate_live.apart(folder, options.quick),
        "speedups": gate_speedups.speedups(folder, options.quick),
        "history": gate_history.history(options.quick, options.seed),
    }
    for name in [options.only] if options.only else parts:
        yield from parts[name]


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few runs, too few to prove much")
    parser.add_argument("--only", choices=["live", "apart", "speedups", "history"], help="one part")
    parser.add_argument("--seed", type=int, default=0, help="of the histories")
    options = parser.parse_args()
    started, is_missed = time.monotonic(), False
    with tempfile.TemporaryDirectory(prefix="zoo-gate-") as folder:
        try:
            for name, is_met in _targets(Path(folder), options):
                print(f"{'met' if is_met else 'MISSED'}: {name}\n", flush=True)
                is_missed |= not is_met
        except OSError as error:
            say(f"error: {error}")
            return FAULT
        except KeyboardInterrupt:
            return INTERRUPTED
    print(f"Took {time.monotonic() - started:.0f} s.")
    return FAILED if is_missed else FINE


if __name__ == "__main__":
    sys.exit(main())
