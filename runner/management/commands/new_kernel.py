from runner.cli import new_kernel
from runner.management.base import command_of

Command = command_of(new_kernel)
