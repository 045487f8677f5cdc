"""One run's result on one case, as charts and the history route need it."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import QuerySet

_EPOCH, _MICROSECOND = datetime.fromisoformat("1970-01-01"), timedelta(microseconds=1)


class Point(NamedTuple):
    ran_at_us: int
    ran_at_text: str
    submission_id: int
    entry_id: int
    source_hash: str
    commit_id: str
    branch: str
    dirty: bool
    # These six are columns of Result.
    status: str = ""
    counts: bool = False
    held: bool = False
    value: float | None = None
    noise: float | None = None
    reason: str = ""
    # The run's place and date, by which points are ordered.
    placed_at_us: int = 0
    dated_at_us: int = 0

    @property
    def ran_at(self) -> datetime:
        return datetime.fromisoformat(self.ran_at_text)


in_order = attrgetter("placed_at_us", "dated_at_us", "submission_id")

RUN_COLUMNS = (
    *("ran_at", "pk", "entry_id", "source_hash", "commit_id", "branch", "dirty"),
    *("placed_at", "dated_at"),
)
RESULT_COLUMNS = ("status", "counts", "held", "value", "noise", "reason")
# Where those lie in a Point.
RESULT_FIELDS = slice(8, 14)


def as_point(columns: Sequence[Any]) -> Point:
    """From RUN_COLUMNS and, if they follow, RESULT_COLUMNS. Either database gives times in UTC."""
    ran_at, *run, placed_at, dated_at = columns[: len(RUN_COLUMNS)]
    result = columns[len(RUN_COLUMNS) :] or ("", False, False, None, None, "")
    text = f"{ran_at.replace(tzinfo=None).isoformat()}Z"
    return Point._make((_us(ran_at), text, *run, *result, _us(placed_at), _us(dated_at)))


def _us(moment: datetime) -> int:
    return (moment.replace(tzinfo=None) - _EPOCH) // _MICROSECOND


def fetch(rows: QuerySet[Any, Any]) -> list[tuple[Any, ...]]:
    """Past the ORM, whose conversion of each value would double the time."""
    with connection.cursor() as cursor:
        cursor.execute(*rows.query.sql_with_params())
        return list(cursor.fetchall())
