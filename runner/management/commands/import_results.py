from runner.cli import import_results
from runner.management.base import ShellCommand


class Command(ShellCommand):
    help = "Upload a table, or another tool's results."
    module = import_results
