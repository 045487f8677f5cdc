from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from leaderboard.archive import export_archive
from leaderboard.management.base import DatabaseCommand
from zoo.errors import InputError


class Command(DatabaseCommand):
    help = "Write everything in the database to one file, for restore_data."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="such as zoo.jsonl.gz")

    def handle(self, *args: Any, file: Path, **_: Any) -> None:
        if file.exists() and not file.is_file():
            raise InputError(f"{file} is not a plain file")
        try:
            export_archive(file.resolve())
        except OSError as error:
            raise InputError(f"cannot write {file}: {error.strerror}") from None
        self.stdout.write(f"Exported to {file}")
