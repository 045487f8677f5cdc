from runner.cli import submit
from runner.management.base import command_of

Command = command_of(submit)
