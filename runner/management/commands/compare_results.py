from runner.cli import compare_results
from runner.management.base import ShellCommand


class Command(ShellCommand):
    help = "Say whether NEW is slower than BASE. Exits with 1 on a regression, 3 if in doubt."
    module = compare_results
