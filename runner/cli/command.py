"""Running a command: a module with `add_arguments(parser)` and `run(options) -> exit status`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from typing import Protocol

from runner.console import say
from zoo.errors import InputError

FINE = 0
FAILED = 1
FAULT = 2
INTERRUPTED = 130


class CommandModule(Protocol):
    def add_arguments(self, parser: ArgumentParser) -> None: ...

    def run(self, options: Namespace) -> int: ...


def first_given(options: Namespace, names: Iterable[str]) -> str | None:
    """The first of these options that is set, as its flag is typed."""
    return next((f"--{n.replace('_', '-')}" for n in names if getattr(options, n, None)), None)


def execute(command: CommandModule, options: Namespace) -> int:
    """The exit status. Bad input and faults of the machine are told without a traceback."""
    try:
        return command.run(options)
    except (InputError, OSError) as error:
        say(f"error: {error}")
        return FAULT
    except KeyboardInterrupt:
        say("Interrupted.")
        return INTERRUPTED
