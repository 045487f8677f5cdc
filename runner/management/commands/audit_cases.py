from runner.cli import audit_cases
from runner.management.base import command_of

Command = command_of(audit_cases)
