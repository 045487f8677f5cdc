from argparse import ArgumentParser
from fnmatch import fnmatchcase
from typing import Any

from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.management.base import DatabaseCommand
from leaderboard.models import CaseState, Kernel
from leaderboard.moderation import promote
from zoo.errors import InputError, excerpt


class Command(DatabaseCommand):
    help = "Make a kernel's new and edited cases count towards its ranks. Run it on the server."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--kernel", required=True)
        parser.add_argument(
            "--case",
            action="append",
            metavar="GLOB",
            help="default: all that wait; for a kernel with a folder, all in its case file",
        )

    def handle(self, *args: Any, kernel: str, case: list[str] | None, **_: Any) -> None:
        sync_catalogue()
        found = Kernel.objects.named(kernel).first()
        if found is None:
            raise InputError(
                f'there is no kernel "{excerpt(kernel)}" in this installation; '
                "for another server, use the kernel's Settings page or --adopt-cases"
            )
        waiting = found.cases.filter(state=CaseState.WAITING)
        names = dict(waiting.values_list("pk", "name"))
        titles = found.cases.titles()
        chosen: list[int] = []
        for glob in case or ():
            matches = [
                pk for pk in names if fnmatchcase(names[pk], glob) or fnmatchcase(titles[pk], glob)
            ]
            if not matches:
                raise InputError(f'no waiting case of {kernel} matches "{excerpt(glob)}"')
            chosen += matches
        ranked = dict(found.cases.filter(state=CaseState.RANKED).values_list("pk", "name"))
        promoted = promote(found, chosen or None)
        for row in promoted:
            self.stdout.write(f"Promoted {titles[row.pk]}")
        for pk in found.cases.filter(state=CaseState.RETIRED).values_list("pk", flat=True):
            if pk in ranked and all(row.name != ranked[pk] for row in promoted):
                self.stdout.write(f"Retired {titles[pk]}")
        if left := waiting.count():
            self.stdout.write(f"Still waiting: {left}. Name them with --case.")
        elif not promoted:
            self.stdout.write(f"No case of {kernel} is waiting.")
