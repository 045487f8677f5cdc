from runner.cli import import_results
from runner.management.base import command_of

Command = command_of(import_results)
