"""import_results: put other tools' result files on a board."""

import os
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from functools import cache
from pathlib import Path

from runner.cli import import_flags
from runner.cli.command import FAULT, FINE
from runner.console import say
from runner.provenance.ci import is_pull_request
from runner.provenance.git import chosen_branch, ci_branch, with_details
from runner.upload import delivery
from zoo.errors import InputError, Problem
from zoo.importers.hints import CHANGING_CASES
from zoo.importers.options import Options
from zoo.importers.reading import Reading, read, read_path
from zoo.importers.recognising import known_formats
from zoo.importers.summary import describe, describe_columns
from zoo.results import RunResult
from zoo.text import MAX_INPUT_BYTES

_STDIN = Path("-")
_DESCRIBED = 20


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = f"It reads {known_formats()}."
    parser.add_argument(
        "files", metavar="FILE", nargs="+", type=Path, help="in any format; - is stdin"
    )
    import_flags.add_arguments(parser)
    delivery.add_arguments(parser)


def run(options: Namespace) -> int:
    """A failed case in a file is a result like any other, so it does not fail the import."""
    given = import_flags.parse(options)
    given = replace(given, branch=given.branch and chosen_branch(given.branch))
    destination = delivery.destination(options, keep=False)
    _refuse_overwriting(options.files, options.output)
    readings = _read_all(options.files, given)
    for path, reading in zip(options.files, readings, strict=True):
        say(f"{path}: {reading.format}")
        for line in describe_columns(reading.columns):
            say(f"  {line}")
        for submission in reading.submissions[:_DESCRIBED]:
            say(f"  {describe(submission)}")
        if more := len(reading.submissions[_DESCRIBED:]):
            say(f"  and {more:,} more")
        for warning in reading.warnings:
            say(f"  warning: {warning}")
    submissions = _on_ci_branch([each for reading in readings for each in reading.submissions])
    from_git = cache(lambda commit: with_details(commit, Path()))
    submissions = [
        s if s.commit.time else replace(s, commit=from_git(s.commit)) for s in submissions
    ]
    delivered = delivery.deliver(submissions, destination, keep=False)
    # Last, as a history prints hundreds of lines.
    for hint in dict.fromkeys(hint for reading in readings for hint in reading.hints):
        if not (hint == CHANGING_CASES and destination.adopt_cases):
            say(f"hint: {hint}")
    return FINE if delivered.ok else FAULT


def _on_ci_branch(submissions: list[RunResult]) -> list[RunResult]:
    """Results with no branch move the board, so those of a pull request get its branch."""
    if not is_pull_request(os.environ):
        return submissions
    branch = ci_branch()
    if any(submission.commit.branch is None for submission in submissions):
        say(f"Results that name no branch are recorded on this pull request's: {branch}")
    return [
        replace(s, commit=replace(s.commit, branch=s.commit.branch or branch)) for s in submissions
    ]


def _refuse_overwriting(files: list[Path], output: str | None) -> None:
    if output not in (None, "-") and (target := Path(str(output))).is_file():
        for path in files:
            if path.exists() and path.samefile(target):
                raise InputError(f"--output would overwrite {path}, which is being imported")


def _read_all(files: list[Path], options: Options) -> list[Reading]:
    """Every file's faults are told at once, and then none of the files is uploaded."""
    readings: list[Reading] = []
    problems: list[Problem] = []
    for path in files:
        try:
            readings.append(_read_stdin(options) if path == _STDIN else read_path(path, options))
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems, *(["Nothing was imported."] if len(files) > 1 else []))
    return readings


def _read_stdin(options: Options) -> Reading:
    try:
        return read(sys.stdin.buffer.read(MAX_INPUT_BYTES + 1), "", options)
    except InputError as error:
        raise error.within("stdin") from None
