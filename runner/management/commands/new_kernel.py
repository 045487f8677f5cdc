from runner.cli import new_kernel
from runner.management.base import ShellCommand


class Command(ShellCommand):
    help = new_kernel.__doc__ or ""
    module = new_kernel
