"""Adding to a job's log within the UPDATE that changes the job, so that no line is lost."""

from collections.abc import Sequence

from django.db.models import Func, TextField, Value
from django.db.models.functions import Concat, Right
from django.utils import timezone

from leaderboard.jobs.models import MAX_LOG_LENGTH


def extended(lines: Sequence[str]) -> Func:
    added = Value("".join(f"{line}\n" for line in lines)[-MAX_LOG_LENGTH:])
    return Right(Concat("log", added, output_field=TextField()), MAX_LOG_LENGTH)


def own_line(text: str) -> str:
    """A line of the server's, set off from those of the worker."""
    return f"-- {timezone.now():%Y-%m-%d %H:%M:%S} UTC: {text}"


def noted(text: str) -> Func:
    return extended([own_line(text)])
