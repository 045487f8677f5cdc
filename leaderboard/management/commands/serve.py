import os
from argparse import ArgumentParser
from ipaddress import ip_address
from typing import Any

from django.conf import settings

from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.jobs.queueing import why_unavailable
from leaderboard.management.base import DatabaseCommand
from leaderboard.scheduler import periodic
from leaderboard.site.environment import secret_key
from leaderboard.site.local_server import remember_served_url
from leaderboard.site.own_worker import OwnWorker
from leaderboard.site.serving import listen, serve
from zoo.errors import InputError


class Command(DatabaseCommand):
    help = "Serve the dashboard and the REST API."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 opens it to the network")
        parser.add_argument("--port", type=int, default=8000, help="0 takes any free one")
        parser.add_argument("--workers", type=int, metavar="N", help="default: 2 to 4, by cores")
        parser.add_argument(
            "--worker", action="store_true", help="also run the queue's jobs, on this machine"
        )
        parser.add_argument(
            "--accept-code",
            action="store_true",
            help="let that worker run submitted code, in a sandbox; needs bubblewrap",
        )

    def handle(self, *args: Any, host: str, port: int, workers: int | None, **options: Any) -> None:
        has_worker, accept_code = options["worker"], options["accept_code"]
        if accept_code and not has_worker:
            raise InputError("--accept-code is for the server's own worker; give --worker too")
        if not 0 <= port <= 65535:
            raise InputError("--port must be between 0 and 65535")
        if workers is not None and workers < 1:
            raise InputError("--workers must be at least 1")
        if periodic.nightly_time() is not None and (reason := why_unavailable()):
            self.stderr.write(f"warning: there will be no nightly runs. {reason}")
        try:
            secret_key()
        except OSError as error:
            raise InputError(
                f"cannot keep a secret key in {settings.ZOO_DATA_DIR}: {error.strerror}; "
                "set ZOO_DATA_DIR or ZOO_SECRET_KEY"
            ) from None
        listener = listen(host, port)
        bound, port = listener.getsockname()[:2]
        address = ip_address(bound)
        shown = "127.0.0.1" if address.is_unspecified else f"[{host}]" if ":" in host else host
        # Opened to the network without naming itself, it answers to whatever others call it.
        is_nameless = not address.is_loopback and not settings.ZOO_NAMED_HOSTS
        settings.ALLOWED_HOSTS.append("*" if is_nameless else shown)
        settings.ZOO_ON_THE_NETWORK = not address.is_loopback
        sync_catalogue()
        remember_served_url(f"http://{shown}:{port}")

        def announce() -> None:
            public = f" and {settings.ZOO_PUBLIC_URL}/" if settings.ZOO_PUBLIC_URL else ""
            self.stdout.write(f"Kernel Zoo is at http://{shown}:{port}/{public} (Ctrl-C stops it)")
            self.stdout.flush()

        own_url = f"http://{'[::1]' if bound == '::' else shown}:{port}"
        own_worker = OwnWorker(own_url, accept_code=accept_code) if has_worker else None
        serve(listener, workers or min(max(os.cpu_count() or 2, 2), 4), announce, own_worker)
