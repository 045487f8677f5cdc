import gzip
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.apps import apps
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader

from leaderboard.archive.tables import FORMAT, archived_models, as_text

_encode = json.JSONEncoder(separators=(",", ":"), default=as_text).encode


def export_archive(path: Path) -> None:
    """All rows as of one moment, while uploads go on. The file appears only once it is whole."""
    # The draft has mode 600, as the archive holds password hashes and webhook secrets.
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".export-", delete=False) as draft:
        try:
            with _snapshot(), gzip.open(draft, "wt", compresslevel=1, encoding="ascii") as archive:
                archive.writelines(f"{_encode(line)}\n" for line in _lines())
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def _lines() -> Iterator[Any]:
    yield {"format": FORMAT, "migrations": MigrationLoader(connection).graph.leaf_nodes()}
    for label, model in archived_models(apps).items():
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
