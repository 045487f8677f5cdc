from runner.cli import import_kernels
from runner.management.base import command_of

Command = command_of(import_kernels)
