from runner import audit
from runner.management.base import ShellCommand


class Command(ShellCommand):
    help = audit.__doc__ or ""
    module = audit
