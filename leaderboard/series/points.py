"""One run's result on one case, as charts and the history route need it."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import QuerySet

_EPOCH, _MICROSECOND = datetime.fromisoformat("1970-01-01"), timedelta(microseconds=1)


class Point(NamedTuple):
    """Points sort by time."""

    ran_at_us: int
    ran_at_text: str
    submission_id: int
    entry_id: int
    source_hash: str
    commit_id: str
    branch: str
    dirty: bool
    # From here on, columns of Result.
    status: str = ""
    counts: bool = False
    held: bool = False
    value: float | None = None
    noise: float | None = None
    reason: str = ""

    @property
    def ran_at(self) -> datetime:
        return datetime.fromisoformat(self.ran_at_text)


RUN_COLUMNS = ("ran_at", "pk", "entry_id", "source_hash", "commit_id", "branch", "dirty")
RESULT_COLUMNS = tuple(Point._field_defaults)


def as_point(columns: Sequence[Any]) -> Point:
    """From RUN_COLUMNS and, if they follow, RESULT_COLUMNS. Either database gives times in UTC."""
    ran_at, *rest = columns
    moment = ran_at.replace(tzinfo=None)
    return Point((moment - _EPOCH) // _MICROSECOND, f"{moment.isoformat()}Z", *rest)


def fetch(rows: QuerySet[Any, Any]) -> list[tuple[Any, ...]]:
    """Past the ORM, whose conversion of each value would double the time."""
    with connection.cursor() as cursor:
        cursor.execute(*rows.query.sql_with_params())
        return list(cursor.fetchall())
