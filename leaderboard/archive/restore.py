import gzip
import json
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from django.apps.registry import Apps
from django.contrib.auth.models import User
from django.core.exceptions import FieldDoesNotExist, ValidationError
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Field, JSONField, Model

from leaderboard.archive.tables import FORMAT, archived_models
from leaderboard.models.bulk import insert_rows
from zoo.errors import InputError

_BATCH_CHARACTERS = 2**22
_DAMAGE = (
    *(EOFError, zlib.error, gzip.BadGzipFile, FieldDoesNotExist, ValidationError),
    *(LookupError, TypeError, ValueError, StopIteration),
)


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
                _load(archived_models(apps), lines)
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
    if header["format"] != FORMAT or not set(targets) <= executor.loader.graph.nodes.keys():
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
