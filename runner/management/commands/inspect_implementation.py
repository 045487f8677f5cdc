from runner.cli import inspect_implementation
from runner.management.base import ShellCommand


class Command(ShellCommand):
    help = inspect_implementation.__doc__ or ""
    module = inspect_implementation
