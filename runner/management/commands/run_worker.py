from runner.management.base import command_of
from runner.worker import cli

Command = command_of(cli)
