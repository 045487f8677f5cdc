from runner.management.base import ShellCommand
from runner.worker import cli


class Command(ShellCommand):
    help = cli.__doc__ or ""
    module = cli
