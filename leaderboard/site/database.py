"""Creating and migrating the database, so that no user has to."""

import fcntl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from zoo.errors import InputError

_MIGRATION_LOCK = 0x7A6F6F


def make_data_dir() -> None:
    try:
        settings.ZOO_DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
        if connection.vendor == "sqlite":
            tempfile.TemporaryFile(dir=settings.ZOO_DATA_DIR).close()
    except OSError as error:
        raise InputError(
            f"cannot write to the data folder {settings.ZOO_DATA_DIR}: {error.strerror}; "
            "name another in ZOO_DATA_DIR"
        ) from None


def prepare_database() -> None:
    """Bring the database up to date. Any number of processes may do so at once."""
    try:
        with _alone():
            executor = MigrationExecutor(connection)
            if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
    except (DatabaseError, OSError) as error:
        name = connection.settings_dict["NAME"]
        raise InputError(f"cannot prepare the database {name}: {error}") from None


@contextmanager
def _alone() -> Iterator[None]:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
            try:
                yield
            finally:
                cursor.execute("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK])
        return
    make_data_dir()
    with (settings.ZOO_DATA_DIR / "migrate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Readers then never wait for a writer. The file keeps the mode, and changing it does
        # not wait for other connections, so it is set here and not on each connection.
        if not connection.in_atomic_block:
            with connection.cursor() as cursor:
                cursor.execute("PRAGMA journal_mode=WAL")
        yield
