"""import_results: put other tools' result files on a board."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from runner.cli import import_flags
from runner.cli.command import FAULT, FINE
from runner.console import say
from runner.provenance.ci import is_pull_request
from runner.provenance.git import (
    chosen_branch,
    ci_branch,
    imported_commit,
    recorded_branch,
    root_of,
    with_details,
)
from runner.upload import delivery
from zoo.catalog import BUNDLED
from zoo.errors import InputError, Problem
from zoo.importers.hints import CHANGING_CASES
from zoo.importers.options import Options
from zoo.importers.reading import (
    Reading,
    describe,
    describe_columns,
    known_formats,
    read,
    read_path,
)
from zoo.results import OWN_RUNNER_ID, Commit, RunResult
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
    given = replace(given, branch=chosen_branch(given.branch))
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
    outputs = frozenset(path.resolve() for path in options.files)
    submissions = [
        submission
        for path, reading in zip(options.files, readings, strict=True)
        for submission in _with_commits(reading.submissions, path, outputs, given.branch)
    ]
    delivered = delivery.deliver(submissions, destination, keep=False)
    # Last, as a history prints hundreds of lines.
    for hint in dict.fromkeys(hint for reading in readings for hint in reading.hints):
        if not (hint == CHANGING_CASES and destination.adopt_cases):
            say(f"hint: {hint}")
    return FINE if delivered.ok else FAULT


def _with_commits(
    runs: Sequence[RunResult], path: Path, outputs: frozenset[Path], branch: str | None
) -> list[RunResult]:
    """They were measured in the repository that holds their file, or else in the current one."""
    roots = (root_of(folder) for folder in (path.parent, Path()))
    # Other tools do not measure Kernel Zoo's own checkout.
    root = next((each for each in roots if each and each != BUNDLED.parents[1]), None)

    given = branch and recorded_branch(branch, root)
    placed = cache(lambda commit: imported_commit(commit, root, outputs))
    from_git = cache(lambda commit: with_details(commit, root or Path()))

    def completed(run: RunResult) -> Commit:
        commit = run.commit
        if branch:
            commit = replace(commit, branch=given)
        elif run.runner_id != OWN_RUNNER_ID:
            found = placed(commit)
            commit = replace(commit, branch=found.branch, dirty=found.dirty, base=found.base)
        # Our runner has chosen the branch, but none in a pull request would move the board.
        elif commit.branch is None and is_pull_request(os.environ):
            commit = replace(commit, branch=ci_branch())
        return commit if commit.time else from_git(commit)

    return [replace(run, commit=completed(run)) for run in runs]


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
