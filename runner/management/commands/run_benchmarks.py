from runner.cli import run_benchmarks
from runner.management.base import ShellCommand


class Command(ShellCommand):
    help = run_benchmarks.__doc__ or ""
    module = run_benchmarks
