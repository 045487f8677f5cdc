"""The worker that `serve --worker` keeps beside itself."""

import socket
import time

from django.db import connections
from django.utils import timezone

from leaderboard.jobs.attempts import hand_back
from leaderboard.jobs.models import Worker
from leaderboard.models import Token
from leaderboard.models.tokens import LOCAL_ACCOUNT, TokenRole, account_named
from zoo.supervisor import SupervisedProcess

_START_LIMIT_S = 60.0


class OwnWorker(SupervisedProcess):
    """It is trusted, as it could reach the database anyway. Its token lasts as long as it does."""

    def __init__(self, url: str, *, accept_code: bool) -> None:
        host, account = socket.gethostname(), account_named(LOCAL_ACCOUNT)
        name = f"serve --worker at {url} on {host}"[:200]
        # That of a server that was killed.
        account.tokens.filter(name=name).delete()
        self._token, secret = Token.objects.issue(account, name, TokenRole.TRUSTED)
        self._rows = Worker.objects.filter(
            account=account, name__startswith=f"{host}/", seen_at__gte=timezone.now()
        )
        self._give_up = time.monotonic() + _START_LIMIT_S
        variables = {"ZOO_SERVER": url, "ZOO_TOKEN": secret}
        super().__init__("runner.worker", ["--accept-code"] * accept_code, variables)

    def is_starting(self) -> bool:
        try:
            return (
                self.status is None and time.monotonic() < self._give_up and not self._rows.exists()
            )
        finally:
            # This process forks the server's.
            connections.close_all()

    def stop(self) -> None:
        super().stop()
        hand_back(self._rows.all())
        Token.objects.filter(pk=self._token.pk).delete()
