"""`python -m runner.worker`: run_worker without Django."""

from zoo.interrupts import exit_on_interrupt

if __name__ == "__main__":
    with exit_on_interrupt():
        from argparse import ArgumentParser

        from runner.cli.command import execute
        from runner.worker import cli

        parser = ArgumentParser(prog="python -m runner.worker", description=cli.__doc__)
        cli.add_arguments(parser)
        raise SystemExit(execute(cli, parser.parse_args()))
