"""A real `serve` on a scratch database: PostgreSQL if DATABASE_URL is set, else SQLite."""

import atexit
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

MANAGE = [sys.executable, str(Path(__file__).resolve().parent.parent / "manage.py")]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Installation:
    """A data folder and database, the commands on them, and at times a server."""

    def __init__(self, folder: Path, env: dict[str, str]) -> None:
        self.folder, self.env = folder, env
        self.process: subprocess.Popen[str] | None = None
        self.url = self._token = ""
        self.log = folder / "serve.log"

    def manage(
        self, *arguments: object, check: bool = True, **env: str
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [*MANAGE, *map(str, arguments)], env=self.env | env, capture_output=True, text=True
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    @property
    def token(self) -> str:
        self._token = self._token or self.manage("create_token", "tests").stdout.split()[-1]
        return self._token

    def start(
        self, workers: int = 1, prefix: Sequence[str] = (), flags: Sequence[str] = (), **env: str
    ) -> Self:
        """Serve, on the same port as before if there was one. `prefix` wraps the command."""
        port = urlsplit(self.url).port if self.url else 0
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*prefix, *MANAGE, "serve", "--port", str(port), "--workers", str(workers), *flags],
                env=self.env | env,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
        assert self.process.stdout
        address = re.search(r"http://[\d.]+:\d+", self.process.stdout.readline())
        assert address, self.log.read_text()
        self.url = address[0]
        return self

    def kill(self) -> None:
        """SIGKILL to the server and all its processes."""
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            # The pipe closes once the last of them, and with it the port, is gone.
            self.process.communicate()
            self.process = None

    def fetch(
        self, path: str, body: bytes | None = None, headers: dict[str, str] | None = None
    ) -> tuple[int, bytes]:
        request = urllib.request.Request(self.url + path, body, headers or {})
        try:
            response = _DIRECT.open(request, timeout=120)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return response.status, response.read()

    def request(
        self, path: str, body: bytes | None = None, headers: dict[str, str] | None = None
    ) -> tuple[int, Any]:
        """The status and the content: parsed if it is a JSON object, else as text."""
        status, content = self.fetch(path, body, headers)
        return status, json.loads(content) if content.startswith(b"{") else content.decode()

    def get(self, route: str, **query: object) -> Any:
        """The answer of a route under /api/v1/, which must be 200."""
        status, answer = self.request(f"/api/v1/{route}/?{urlencode(query, doseq=True)}")
        assert status == 200, answer
        return answer

    def upload(self, document: object, token: str | None = None) -> tuple[int, Any]:
        """The status and the answer, for a payload or for bytes."""
        body = document if isinstance(document, bytes) else json.dumps(document).encode()
        headers = {"Authorization": f"Bearer {token or self.token}"}
        return self.request("/api/v1/submissions/", body, headers)


@contextmanager
def installation(
    folder: Path, *, sqlite: bool = False, empty: bool = False, **env: str
) -> Iterator[Installation]:
    """One that has its tables and a token, unless `empty`. What it starts is killed on leaving."""
    folder.mkdir(parents=True, exist_ok=True)
    base = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
    url = None if sqlite else os.environ.get("DATABASE_URL")
    template = None if empty else _template(sqlite=not url)
    with _scratch_database(url, template) as database:
        made = Installation(folder, base | {"ZOO_DATA_DIR": str(folder / "data")} | database | env)
        if template:
            made._token = template.token
        if template and not url:
            shutil.copytree(template.folder / "data", folder / "data", dirs_exist_ok=True)
        try:
            yield made
        finally:
            made.kill()


@cache
def _template(sqlite: bool) -> Installation:
    """Migrating takes seconds, so a process does it once and copies the database."""
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    folder = Path(until_exit.enter_context(tempfile.TemporaryDirectory(prefix="zoo-template-")))
    template = until_exit.enter_context(installation(folder, sqlite=sqlite, empty=True))
    assert template.token
    return template


@contextmanager
def _scratch_database(url: str | None, template: Installation | None) -> Iterator[dict[str, str]]:
    if not url:
        yield {}
        return
    import psycopg

    name = f"zoo_scratch_{uuid.uuid4().hex}"
    original = urlsplit(template.env["DATABASE_URL"]).path[1:] if template else "DEFAULT"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {original}")
        try:
            yield {"DATABASE_URL": urlsplit(url)._replace(path=f"/{name}").geturl()}
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
