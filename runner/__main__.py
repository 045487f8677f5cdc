"""`python -m runner`: run_benchmarks for hosts that have only NumPy and CuPy."""

from zoo.interrupts import exit_on_interrupt

if __name__ == "__main__":
    with exit_on_interrupt():
        from argparse import ArgumentParser

        from runner import cli
        from runner.command import execute

        parser = ArgumentParser(prog="python -m runner", description=cli.__doc__)
        cli.add_arguments(parser)
        raise SystemExit(execute(cli, parser.parse_args()))
