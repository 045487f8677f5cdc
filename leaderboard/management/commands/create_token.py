from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from leaderboard.management.base import DatabaseCommand
from leaderboard.models import Token
from leaderboard.models.tokens import LOCAL_ACCOUNT, TokenRole, account_named
from zoo.errors import InputError


class Command(DatabaseCommand):
    help = "Make a token for uploads. It is the only thing written to standard output."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="what it is for, such as ci")
        parser.add_argument("--account", default=LOCAL_ACCOUNT, help="made if new; default: local")
        parser.add_argument(
            "--trusted",
            action="store_true",
            help="for a worker that may be given submitted code, and whose results can be verified",
        )

    def handle(self, *args: Any, name: str, account: str, trusted: bool, **_: Any) -> None:
        with transaction.atomic():
            owner = account_named(account)
            if not owner.is_active:
                raise InputError(f"the account {account} is disabled; enable it in the admin")
            _token, secret = Token.objects.issue(
                owner, name, TokenRole.TRUSTED if trusted else TokenRole.FLEET
            )
        what = f"A {'trusted ' * trusted}token for {account}"
        self.stderr.write(f"{what}. It will not be shown again.", style_func=str)
        self.stdout.write(secret)
