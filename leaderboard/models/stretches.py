from django.db import models

from leaderboard.models.boards import Board
from leaderboard.models.fields import DerivedJson
from leaderboard.models.kernels import Case


class Stretch(models.Model):
    """Consecutive runs of a board's default branch, packed. Derived: see series.stretches."""

    board = models.ForeignKey(Board, models.CASCADE, related_name="stretches", db_index=False)
    # It holds the runs after the previous stretch's, up to this submission.
    last_id = models.PositiveBigIntegerField()
    # The latest `placed_at` among them, in microseconds since 1970.
    newest_us = models.BigIntegerField()
    # Entry.key of each implementation among them.
    entry_keys = models.TextField()
    # A list for each of the run's fields of series.points.Point; one value if all share it.
    runs = DerivedJson()

    class Meta:
        verbose_name_plural = "stretches"
        indexes = [models.Index(fields=["board", "newest_us", "last_id"], name="stretch_newest")]

    def __str__(self) -> str:
        return f"runs of board {self.board_id} up to submission {self.last_id}"


class StretchCase(models.Model):
    """One case's results in the runs of a stretch."""

    stretch = models.ForeignKey(Stretch, models.CASCADE, related_name="cases", db_index=False)
    case = models.ForeignKey(Case, models.PROTECT, related_name="+", db_index=False)
    # The places of the runs that have the case, then a list for each of the result's fields.
    results = DerivedJson()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["stretch", "case"], name="stretch_case_once")
        ]

    def __str__(self) -> str:
        return f"case {self.case_id} of stretch {self.stretch_id}"
