"""Inserting many rows without building a model for each, which costs ten times the insert."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

from django.db import connection, models

# What every build of SQLite takes in one statement.
_MOST_VARIABLES = 999


def insert_rows(
    model: type[models.Model], columns: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    """The values must be as the database driver takes them."""
    quote = connection.ops.quote_name
    target = f"{quote(model._meta.db_table)} ({', '.join(map(quote, columns))})"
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
