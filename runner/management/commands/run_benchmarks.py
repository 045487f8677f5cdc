from runner import cli
from runner.management.base import ShellCommand


class Command(ShellCommand):
    help = cli.__doc__ or ""
    module = cli
