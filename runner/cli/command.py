"""Running a command: a module with `add_arguments(parser)` and `run(options) -> exit status`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol

from runner.console import say
from runner.reasons import Cancelled
from zoo.errors import InputError

FINE = 0
FAILED = 1
FAULT = 2
INCONCLUSIVE = 3
INTERRUPTED = 130
# What `git bisect run` takes for a commit that cannot be tested.
_SKIP_COMMIT = 125


class CommandModule(Protocol):
    def add_arguments(self, parser: ArgumentParser) -> None: ...

    def run(self, options: Namespace) -> int: ...


def first_given(options: Namespace, names: Iterable[str]) -> str | None:
    """The first of these options that is set, as its flag is typed."""
    return next((f"--{n.replace('_', '-')}" for n in names if getattr(options, n)), None)


def add_bisect(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--bisect",
        action="store_true",
        help="for git bisect run: exit with 125 in place of 2 and 3, which skips the commit",
    )


def add_verbose(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--verbose", action="store_true", help="print every case, not the worst ten"
    )


def number(is_valid: Callable[[float], bool], what: str, unit: str = "") -> Callable[[str], float]:
    """A flag's type. Its value may end in the unit."""

    def parse(text: str) -> float:
        with suppress(ValueError):
            if is_valid(value := float(text.removesuffix(unit))):
                return value
        raise ArgumentTypeError(f"must be {what}")

    return parse


def execute(command: CommandModule, options: Namespace) -> int:
    status = status_of(lambda: command.run(options))
    is_untestable = getattr(options, "bisect", False) and status in (FAULT, INCONCLUSIVE)
    return _SKIP_COMMIT if is_untestable else status


def status_of(run: Callable[[], int]) -> int:
    """The exit status. Bad input and faults of the machine are told without a traceback."""
    try:
        return run()
    except (InputError, OSError) as error:
        say(f"error: {error}")
        return FAULT
    except (KeyboardInterrupt, Cancelled):
        say("Interrupted.")
        return INTERRUPTED
