"""The flags that say how to read another tool's file."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from typing import Any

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
# Their values are lists with commas, which may also be given one flag at a time.
_LISTS = ("columns", "implementation_from", "kernel_from")


def add_arguments(parser: ArgumentParser, names: Iterable[str] = _METAVARS) -> None:
    for name in names:
        action = "append" if name in _LISTS else "store"
        parser.add_argument(_flag(name), metavar=_METAVARS[name], action=action, help=HELP[name])


def parse(options: Namespace) -> Options:
    given: dict[str, Any] = {name: getattr(options, name, None) for name in HELP}
    given |= {name: ",".join(given[name]) for name in _LISTS if isinstance(given[name], list)}
    try:
        return Options.parse(**given)
    except InputError as error:
        raise InputError(*(Problem(_flag(p.path), p.message) for p in error.problems)) from None


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
