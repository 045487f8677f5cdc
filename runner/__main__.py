"""`python -m runner`: run_benchmarks for hosts that have only NumPy and CuPy."""

from zoo.interrupts import exit_on_interrupt

if __name__ == "__main__":
    with exit_on_interrupt():
        from argparse import ArgumentParser

        from runner.cli import run_benchmarks
        from runner.cli.command import execute

        parser = ArgumentParser(prog="python -m runner", description=run_benchmarks.__doc__)
        run_benchmarks.add_arguments(parser)
        raise SystemExit(execute(run_benchmarks, parser.parse_args()))
