"""`python -m runner.worker`: run_worker without Django."""

import sys
from argparse import ArgumentParser

from runner.command import execute
from runner.worker import cli

if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m runner.worker", description=cli.__doc__)
    cli.add_arguments(parser)
    sys.exit(execute(cli, parser.parse_args()))
