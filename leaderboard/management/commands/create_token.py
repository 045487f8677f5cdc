from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from leaderboard.management.base import DatabaseCommand
from leaderboard.models import Token
from leaderboard.models.tokens import LOCAL_ACCOUNT, account_named
from zoo.errors import InputError


class Command(DatabaseCommand):
    help = "Make a token for uploads. It is the only thing written to standard output."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="what it is for, such as ci")
        parser.add_argument("--account", default=LOCAL_ACCOUNT, help="made if new; default: local")

    def handle(self, *args: Any, name: str, account: str, **_: Any) -> None:
        with transaction.atomic():
            owner = account_named(account)
            if not owner.is_active:
                raise InputError(f"the account {account} is disabled; enable it in the admin")
            _token, secret = Token.objects.issue(owner, name)
        self.stderr.write(f"A token for {account}. It will not be shown again.", style_func=str)
        self.stdout.write(secret)
