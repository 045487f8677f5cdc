"""compare_results: whether NEW is slower than BASE."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from runner.cli import import_flags
from runner.cli.command import add_bisect
from runner.console import say
from runner.report.files import add_report, check_report_file, publish
from runner.upload import delivery
from runner.upload.client import ServerError
from zoo.compare.comparing import compare
from zoo.compare.model import Rule
from zoo.errors import InputError, excerpt
from zoo.importers.options import Options
from zoo.importers.reading import describe_columns, read_path
from zoo.results import RunResult


def add_arguments(parser: ArgumentParser) -> None:
    side = "a file that import_results can read, or submission ids such as 7 or 7,8,9"
    parser.add_argument("base", metavar="BASE", help=side)
    parser.add_argument("new", metavar="NEW", help="the same; several runs are repetitions")
    parser.add_argument(
        "--rule",
        choices=[rule.value for rule in Rule],
        default=Rule.DEFAULT.value,
        help="onednn judges as oneDNN's benchdnn_comparison.py does",
    )
    add_report(parser)
    import_flags.add_arguments(parser, ("metric", "columns", "implementation_from", "kernel_from"))
    delivery.add_server(parser, "where the ids are (default: ZOO_SERVER)")
    add_bisect(parser)


def run(options: Namespace) -> int:
    for report in options.report:
        check_report_file(report)
        if any(report.resolve() == Path(side).resolve() for side in (options.base, options.new)):
            raise InputError(f"--report {report} would overwrite the results that it reports on")
    given = import_flags.parse(options)
    base, new = (
        _fetch(ids, options) if (ids := _ids(side)) else _read(Path(side), given)
        for side in (options.base, options.new)
    )
    comparison = compare(base, new, Rule(options.rule), allow_more_memory=options.allow_more_memory)
    publish(comparison, options.report, sys.stdout)
    return comparison.exit_status


def _ids(side: str) -> list[str]:
    """A file of that name goes before an id."""
    parts = side.split(",")
    are_numbers = all(part.isascii() and part.isdigit() for part in parts)
    return list(dict.fromkeys(parts)) if are_numbers and not Path(side).is_file() else []


def _read(path: Path, given: Options) -> list[RunResult]:
    reading = read_path(path, given)
    for line in describe_columns(reading.columns):
        say(f"{path}: {line}")
    for warning in reading.warnings:
        say(f"warning: {path}: {warning}")
    if not reading.submissions:
        raise InputError(f"{path}: holds no results")
    return list(reading.submissions)


def _fetch(ids: list[str], options: Namespace) -> list[RunResult]:
    source, runs = delivery.named_server(options), []
    with source.connect() as (client, _):
        for submission_id in ids:
            try:
                runs.append(client.submission(submission_id))
            except ServerError as error:
                if error.status != 404:
                    raise
                where = source.server or "this installation"
                message = f"{excerpt(submission_id)} is no file, and no submission on {where}"
                raise InputError(message) from None
    return runs
