from runner.cli import inspect_implementation
from runner.management.base import command_of

Command = command_of(inspect_implementation)
