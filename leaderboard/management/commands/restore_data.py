from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from leaderboard.archive import restore_archive
from leaderboard.management.base import DatabaseCommand
from leaderboard.models import Submission
from zoo.errors import InputError


class Command(DatabaseCommand):
    help = "Load a file from export_data into an empty database, SQLite or PostgreSQL."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path)

    def handle(self, *args: Any, file: Path, **_: Any) -> None:
        try:
            restore_archive(file)
        except OSError as error:
            raise InputError(f"cannot read {file}: {error.strerror}") from None
        self.stdout.write(f"Restored from {file}. Submissions: {Submission.objects.count():,}")
