"""`python -m runner`: run_benchmarks for hosts that have only NumPy and CuPy."""

import sys
from argparse import ArgumentParser

from runner import cli
from runner.command import execute

if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m runner", description=cli.__doc__)
    cli.add_arguments(parser)
    sys.exit(execute(cli, parser.parse_args()))
