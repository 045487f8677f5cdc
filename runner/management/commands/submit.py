from runner.cli import submit
from runner.management.base import ShellCommand


class Command(ShellCommand):
    help = submit.__doc__ or ""
    module = submit
