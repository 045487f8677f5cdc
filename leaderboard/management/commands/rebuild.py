from argparse import ArgumentParser
from typing import Any

from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.ingest.rebuild import rebuild
from leaderboard.management.base import DatabaseCommand
from leaderboard.models import Kernel
from zoo.errors import InputError, excerpt


class Command(DatabaseCommand):
    help = "Derive results and standings anew from the stored documents."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--kernel", help="default: all, one at a time")

    def handle(self, *args: Any, kernel: str | None, **_: Any) -> None:
        sync_catalogue()
        names = sorted(Kernel.objects.values_list("name", flat=True))
        if kernel is not None and not Kernel.objects.named(kernel).exists():
            raise InputError(f'there is no kernel "{excerpt(kernel)}"')
        for name in [kernel] if kernel else names:
            self.stdout.write(f"{name}: {rebuild(name):,} rebuilt")
