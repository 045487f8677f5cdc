from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from leaderboard.site.database import prepare_database
from zoo.errors import InputError
from zoo.paths import DJANGO_FLAGS


class DatabaseCommand(BaseCommand):
    """Prepares the database first. Bad input and faults end in a message and exit status 2."""

    # The checks import every page and route, which is slow and seldom of use here.
    requires_system_checks = []
    suppressed_base_arguments = DJANGO_FLAGS

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            prepare_database()
            return super().execute(*args, **options)
        except InputError as error:
            raise CommandError(str(error), returncode=2) from None
        except DatabaseError as error:
            raise CommandError(f"the database failed: {error}", returncode=2) from None
