import re
from argparse import SUPPRESS
from contextlib import ExitStack
from typing import Any

from django.core.management.base import CommandParser
from django.core.management.commands import migrate
from django.db import DatabaseError, connection, transaction
from django.db.migrations import Migration
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from zoo.paths import DJANGO_FLAGS


class Command(migrate.Command):
    """Django's, but a process that is killed at any point leaves what the next one can finish.

    Django commits a migration that makes an index before it records it, and would then try to make
    the same tables at every later start. Here a transaction lasts from the start of one migration
    to the start of the next. The last one also holds the permissions that Django adds at the end.
    """

    suppressed_base_arguments = DJANGO_FLAGS

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser._option_string_actions["--skip-checks"].help = SUPPRESS

    def handle(self, *args: Any, **options: Any) -> None:
        self._latest: Migration | None = None
        try:
            with ExitStack() as self._step:
                super().handle(*args, **options)
        except DatabaseError as error:
            if not (self._latest and _was_left_unrecorded(error)):
                raise
            MigrationRecorder(connection).record_applied(self._latest.app_label, self._latest.name)
            with ExitStack() as self._step:
                super().handle(*args, **options)

    def migration_progress_callback(
        self, action: str, migration: Any = None, fake: bool = False
    ) -> None:
        if action in ("apply_start", "unapply_start"):
            self._step.close()
            self._latest = migration
            if migration.atomic:
                # SQLite's schema editor needs them off, which cannot be done in a transaction.
                self._step.enter_context(connection.constraint_checks_disabled())
                self._step.enter_context(transaction.atomic())
        super().migration_progress_callback(action, migration, fake)


def _was_left_unrecorded(error: DatabaseError) -> bool:
    """An earlier release committed it whole and was killed, unless other migrations made these."""
    loader = MigrationLoader(connection)
    are_ours = loader.applied_migrations.keys() <= loader.graph.nodes.keys()
    return are_ours and bool(re.search("already exists|duplicate column", str(error)))
