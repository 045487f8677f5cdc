"""Many rows, or a large one, past the parts of Django that would cost the most."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

from django.db import connection, models

# What every build of SQLite takes in one statement.
_MOST_VARIABLES = 999
_IDS_IN_A_BATCH = 10_000


def fetch(rows: models.QuerySet[Any, Any]) -> list[tuple[Any, ...]]:
    """The values as the driver gives them. Django's conversion of each would double the time."""
    with connection.cursor() as cursor:
        cursor.execute(*rows.query.sql_with_params())
        return list(cursor.fetchall())


def insert_rows(
    model: type[models.Model], columns: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    """The values must be as the driver takes them. A model for each costs ten times the insert."""
    target = _target(model, columns)
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if connection.vendor == "sqlite":
            # Many to a statement, as each one also updates the table's sequence; and past Django,
            # which would rewrite every slot of it.
            slots, rest = f"({', '.join(['?'] * len(columns))})", iter(rows)
            while batch := list(islice(rest, _MOST_VARIABLES // len(columns))):
                statement = f"INSERT INTO {target} VALUES {', '.join([slots] * len(batch))}"
                connection.connection.execute(statement, list(chain.from_iterable(batch)))
            return
        with cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


def update_rows(model: type[models.Model], ids: Iterable[int], **columns: Any) -> None:
    """In batches, as SQLite bounds the number of values in one statement."""
    rest = iter(ids)
    while batch := list(islice(rest, _IDS_IN_A_BATCH)):
        model._default_manager.filter(pk__in=batch).update(**columns)


def insert_large(row: models.Model) -> None:
    """For PostgreSQL, Django spells bytes out in the statement, in six times their memory."""
    if connection.vendor == "sqlite":
        row.save(force_insert=True)
        return
    import psycopg

    fields = row._meta.concrete_fields
    values = [field.get_db_prep_save(getattr(row, field.attname), connection) for field in fields]
    target = _target(type(row), [field.column or "" for field in fields])
    connection.ensure_connection()
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        cursor.execute(f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(values))})", values)


def _target(model: type[models.Model], columns: Sequence[str]) -> str:
    quote = connection.ops.quote_name
    return f"{quote(model._meta.db_table)} ({', '.join(map(quote, columns))})"
