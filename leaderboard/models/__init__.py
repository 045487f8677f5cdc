"""Django looks for an app's models here, so this package alone gathers its modules' names."""

from leaderboard.models.boards import Board, Device, Entry
from leaderboard.models.fields import key_of
from leaderboard.models.kernels import (
    Case,
    CaseState,
    Kernel,
    KernelAlias,
    Mismatch,
    ProblemVersion,
    RanksBy,
)
from leaderboard.models.rate_limits import RateWindow
from leaderboard.models.submissions import Document, Pairing, Result, RunValues, Submission
from leaderboard.models.tokens import Token
from leaderboard.models.versions import Version

__all__ = [
    "Board",
    "Case",
    "CaseState",
    "Device",
    "Document",
    "Entry",
    "Kernel",
    "KernelAlias",
    "Mismatch",
    "Pairing",
    "ProblemVersion",
    "RanksBy",
    "RateWindow",
    "Result",
    "RunValues",
    "Submission",
    "Token",
    "Version",
    "key_of",
]
