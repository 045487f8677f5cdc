from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from leaderboard.ingest import problem_versions
from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.management.base import DatabaseCommand
from leaderboard.models import Kernel
from zoo.errors import InputError, excerpt


class Command(DatabaseCommand):
    help = "Keep the ranks after an edit of a kernel that changes no answer. Run it on the server."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--kernel", required=True)
        parser.add_argument("hash", metavar="HASH", nargs="?", help="default: list the hashes")
        parser.add_argument("--undo", action="store_true", help="stop accepting the hash")

    def handle(self, *args: Any, kernel: str, hash: str | None, undo: bool, **_: Any) -> None:
        sync_catalogue()
        if not Kernel.objects.named(kernel).exists():
            raise InputError(
                f'there is no kernel "{excerpt(kernel)}" in this installation; '
                "for another server, use the kernel's Settings page"
            )
        if undo and not hash:
            raise InputError("--undo needs the hash to stop accepting")
        with transaction.atomic():
            locked = Kernel.objects.lock(kernel)
            if hash:
                (problem_versions.take_back if undo else problem_versions.accept)(locked, hash)
            lines = problem_versions.describe(locked)
        self.stdout.write("\n".join(lines.values()) or f"No run of {kernel} has a hash.")
