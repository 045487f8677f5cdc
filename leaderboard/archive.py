"""Exporting and restoring all data.

An archive is gzip of JSON Lines, the same from either database. The first line names the format and
each app's migration. Then comes, for each table, an object with its columns, and its rows as lists.
"""

import base64
import gzip
import json
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.apps import apps
from django.apps.registry import Apps
from django.contrib.auth.models import User
from django.core.exceptions import FieldDoesNotExist, ValidationError
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.models import Field, JSONField, Model

from leaderboard.models.bulk import insert_rows
from zoo.errors import InputError

_BATCH_CHARACTERS = 2**22
_DAMAGE = (
    *(EOFError, zlib.error, gzip.BadGzipFile, FieldDoesNotExist, ValidationError),
    *(LookupError, TypeError, ValueError, StopIteration),
)
_FORMAT = "kernel-zoo archive 1"
# Logins are signed with the secret key, which stays behind.
_LEFT_OUT = {"sessions.session"}


def export_archive(path: Path) -> None:
    """All rows as of one moment, while uploads go on. The file appears only once it is whole."""
    encode = json.JSONEncoder(separators=(",", ":"), default=_as_text).encode
    # The draft has mode 600, as the archive holds password hashes and webhook secrets.
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".export-", delete=False) as draft:
        try:
            with _snapshot(), gzip.open(draft, "wt", compresslevel=1, encoding="ascii") as archive:
                archive.writelines(f"{encode(line)}\n" for line in _lines())
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def _lines() -> Iterator[Any]:
    yield {"format": _FORMAT, "migrations": MigrationLoader(connection).graph.leaf_nodes()}
    for label, model in _archived_models(apps).items():
        columns = [field.attname for field in model._meta.concrete_fields]
        yield {"table": label, "columns": columns}
        # Few at a time, as one row may be a document of many megabytes.
        yield from model._base_manager.order_by("pk").values_list(*columns).iterator(chunk_size=50)


@contextmanager
def _snapshot() -> Iterator[None]:
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                yield
            return
        # Not atomic(), which would take the write lock and stall uploads.
        cursor.execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def restore_archive(path: Path) -> None:
    """Into a prepared database with no accounts yet: all of the archive, or nothing."""
    if User.objects.exists():
        raise InputError(
            "this database is in use; restore into a new ZOO_DATA_DIR or an empty DATABASE_URL"
        )
    try:
        with gzip.open(path, "rt", encoding="ascii") as lines:
            apps = _migrate_to(json.loads(next(lines)))
            with transaction.atomic():
                _load(_archived_models(apps), lines)
    except InputError:
        raise
    except _DAMAGE as error:
        message = f"{path} is damaged or is not from export_data ({error}); nothing was restored"
        raise InputError(message) from None
    _migrate()
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")


def _migrate_to(header: dict[str, Any]) -> Apps:
    """An older archive is loaded into the tables of its time, which are then migrated."""
    executor = MigrationExecutor(connection)
    targets = [(app, name) for app, name in header["migrations"]]
    if header["format"] != _FORMAT or not set(targets) <= executor.loader.graph.nodes.keys():
        raise InputError("the archive is from a newer Kernel Zoo; upgrade this one first")
    for target in targets:
        if executor.migration_plan([target]):
            _migrate(*target)
    return executor.loader.project_state(targets).apps


def _migrate(*target: str) -> None:
    call_command("migrate", *target, interactive=False, verbosity=0, skip_checks=True)


def _load(models: dict[str, type[Model]], lines: Iterator[str]) -> None:
    # A new database already has permissions and the bundled kernels, under ids of its own.
    tables = [model._meta.db_table for model in models.values()]
    connection.ops.execute_sql_flush(
        connection.ops.sql_flush(no_style(), tables, allow_cascade=True)
    )
    for table, rows in _batches(lines):
        model = models[table["table"]]
        by_name = {field.attname: field for field in model._meta.concrete_fields}
        fields = [by_name[name] for name in table["columns"]]
        readers = list(map(_reader, fields))
        values = ([read(value) for read, value in zip(readers, row, strict=True)] for row in rows)
        insert_rows(model, [field.column or "" for field in fields], values)
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), list(models.values())):
            cursor.execute(statement)


def _batches(lines: Iterator[str]) -> Iterator[tuple[dict[str, Any], list[Any]]]:
    table, rows, size = json.loads(next(lines)), [], 0
    for line in lines:
        if isinstance(item := json.loads(line), list):
            rows.append(item)
            size += len(line)
        if isinstance(item, dict) or size > _BATCH_CHARACTERS:
            yield table, rows
            table, rows, size = item if isinstance(item, dict) else table, [], 0
    yield table, rows


def _reader(field: "Field[Any, Any]") -> Callable[[Any], Any]:
    if isinstance(field, JSONField):
        return lambda value: field.get_db_prep_save(value, connection)
    if field.get_internal_type() in ("TextField", "CharField"):
        return lambda value: value
    return lambda value: (
        field.get_db_prep_save(field.to_python(value), connection)
        if isinstance(value, str)
        else value
    )


def _archived_models(apps: Apps) -> dict[str, type[Model]]:
    """Those of every app, so that none has to register itself."""
    found = {model._meta.label_lower: model for model in apps.get_models(include_auto_created=True)}
    return {
        label: model
        for label, model in sorted(found.items())
        if label not in _LEFT_OUT and not model._meta.proxy
    }


def _as_text(value: Any) -> str:
    """For a value that JSON has no type for: the text that its field's to_python reads."""
    return base64.b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)
