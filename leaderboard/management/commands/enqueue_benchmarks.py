from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from leaderboard.jobs.queueing import Order, address, enqueue
from leaderboard.management.base import DatabaseCommand
from leaderboard.models.tokens import LOCAL_ACCOUNT, account_named
from leaderboard.site.local_server import served_url


class Command(DatabaseCommand):
    help = "Queue a kernel's implementations for the workers to run."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--kernel", metavar="K", required=True)
        add("--device", metavar="MODEL", default="", help="default: every model that has a worker")
        add("--implementation", metavar="NAME", action="append", help="repeatable (default: all)")
        add("--preset", metavar="P", default="", help="only the cases in this preset")
        add("--stale", action="store_true", help="run only what the board lacks")

    def handle(self, *args: Any, **options: Any) -> None:
        given = {name: options[name] for name in ("kernel", "device", "preset", "stale")}
        order = Order(**given, implementations=options["implementation"] or ())
        queued = enqueue(order, account_named(LOCAL_ACCOUNT))
        for job, is_new in queued.jobs:
            page = f": {settings.ZOO_PUBLIC_URL or served_url()}{address(job.pk)}"
            self.stdout.write(
                f"{'Queued' if is_new else 'Already queued'} job {job.pk}, {job}{page}"
            )
        for warning in queued.warnings:
            self.stderr.write(f"warning: {warning}", self.style.WARNING)
