from contextlib import ExitStack
from typing import Any

from django.core.management.commands import migrate
from django.db import connection, transaction


class Command(migrate.Command):
    """Django's, but a process that is killed at any point leaves what the next one can finish.

    Django commits a migration that makes an index before it records it, and would then try to make
    the same tables at every later start. Here a transaction lasts from the start of one migration
    to the start of the next. The last one also holds the permissions that Django adds at the end.
    """

    def handle(self, *args: Any, **options: Any) -> None:
        with ExitStack() as self._step:
            super().handle(*args, **options)

    def migration_progress_callback(
        self, action: str, migration: Any = None, fake: bool = False
    ) -> None:
        if action in ("apply_start", "unapply_start"):
            self._step.close()
            if migration.atomic:
                # SQLite's schema editor needs them off, which cannot be done in a transaction.
                self._step.enter_context(connection.constraint_checks_disabled())
                self._step.enter_context(transaction.atomic())
        super().migration_progress_callback(action, migration, fake)
