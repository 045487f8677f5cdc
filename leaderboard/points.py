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
    status: str
    counts: bool
    held: bool
    value: float | None
    noise: float | None
    reason: str

    @property
    def ran_at(self) -> datetime:
        return datetime.fromisoformat(self.ran_at_text)


# A point's fields as a plain tuple, which is quicker to make and to take apart.
Row = tuple[Any, ...]
# Places in a Row.
SUBMISSION, ENTRY, STATUS = map(Point._fields.index, ("submission_id", "entry_id", "status"))

RUN_COLUMNS = ("ran_at", "pk", "entry_id", "source_hash", "commit_id", "branch", "dirty")
RESULT_COLUMNS = Point._fields[STATUS:]


def as_row(columns: Sequence[Any]) -> Row:
    """From RUN_COLUMNS and whatever follows them. Either database gives times in UTC."""
    moment = columns[0].replace(tzinfo=None)
    return ((moment - _EPOCH) // _MICROSECOND, f"{moment.isoformat()}Z", *columns[1:])


def fetch(rows: QuerySet[Any, Any]) -> list[Row]:
    """Past the ORM, whose conversion of each value would double the time."""
    with connection.cursor() as cursor:
        cursor.execute(*rows.query.sql_with_params())
        return list(cursor.fetchall())
