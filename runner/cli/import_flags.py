"""The flags that say how to read another tool's file."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from zoo.errors import InputError, Problem
from zoo.importers.options import HELP, Options

# --commit and --branch come with the delivery's flags.
_METAVARS = {
    "kernel": "K",
    "implementation": "NAME",
    "implementation_from": "PART",
    "kernel_from": "PART",
    "columns": "ROLE=HEADER,...",
    "device": "NAME",
    "metric": "NAME",
    "timing": "NAME",
    "ran_at": "TIME",
    "commit_time": "TIME",
}


def add_arguments(parser: ArgumentParser, names: Iterable[str] = _METAVARS) -> None:
    for name in names:
        parser.add_argument(_flag(name), metavar=_METAVARS[name], help=HELP[name])


def parse(options: Namespace) -> Options:
    try:
        return Options.parse(**{name: getattr(options, name, None) for name in HELP})
    except InputError as error:
        raise InputError(*(Problem(_flag(p.path), p.message) for p in error.problems)) from None


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
