from runner.cli import run_benchmarks
from runner.management.base import command_of

Command = command_of(run_benchmarks)
