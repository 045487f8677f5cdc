from runner.cli import compare_results
from runner.management.base import command_of

Command = command_of(compare_results)
