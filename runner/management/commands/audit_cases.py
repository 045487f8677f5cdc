from runner.cli import audit_cases
from runner.management.base import ShellCommand


class Command(ShellCommand):
    help = audit_cases.__doc__ or ""
    module = audit_cases
