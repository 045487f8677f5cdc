from runner.cli import export_kernels
from runner.management.base import command_of

Command = command_of(export_kernels)
