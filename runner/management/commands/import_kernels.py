from runner.cli import import_kernels
from runner.management.base import ShellCommand


class Command(ShellCommand):
    help = import_kernels.__doc__ or ""
    module = import_kernels
