"""The settings that take more than a line to read."""

import os
import secrets
import tempfile
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import environ

from zoo.errors import InputError
from zoo.paths import data_dir

_BAD_DATABASE_URL = (
    "DATABASE_URL must look like postgres://USER:PASSWORD@HOST/NAME; "
    "leave it unset for SQLite in ZOO_DATA_DIR"
)


def secret_key() -> str:
    """ZOO_SECRET_KEY, or else a key that is made once and kept in the data folder."""
    if given := os.environ.get("ZOO_SECRET_KEY"):
        return given
    path = data_dir() / "secret_key"
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The draft has mode 600, and of several processes only the first can link its own.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()


def database() -> dict[str, Any]:
    lasting = {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
    if url := os.environ.get("DATABASE_URL"):
        if not url.startswith(("postgres://", "postgresql://")):
            raise InputError(_BAD_DATABASE_URL)
        try:
            config = environ.Env.db_url_config(url)
        except ValueError:
            raise InputError(_BAD_DATABASE_URL) from None
        return {**lasting, **config, "OPTIONS": {"connect_timeout": 5, **config.get("OPTIONS", {})}}
    return {
        **lasting,
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": data_dir() / "zoo.sqlite3",
        "OPTIONS": {
            # A deferred transaction that turns into a writer fails at once instead of waiting.
            "transaction_mode": "IMMEDIATE",
            "timeout": 60,
            # An upload is answered only once it is on the disk.
            "init_command": "PRAGMA synchronous=FULL",
        },
    }


def public_url() -> str:
    """The address that people reach the pages at, or "" if none is set."""
    url = os.environ.get("ZOO_PUBLIC_URL", "").strip().rstrip("/").lower()
    with suppress(ValueError):
        parts = urlsplit(url)
        is_origin = url == f"{parts.scheme}://{parts.netloc}" and parts.port != 0
        if not url or (is_origin and parts.scheme in ("http", "https") and parts.hostname):
            return url
    raise InputError("ZOO_PUBLIC_URL must look like https://zoo.example.com, with no path")


def host_of(url: str) -> str:
    """As ALLOWED_HOSTS writes it: no port, and an IPv6 address in brackets."""
    host = urlsplit(url).hostname or ""
    return f"[{host}]" if ":" in host else host


def switch(name: str) -> bool:
    """A misspelt value is an error: taken for "off", it could open a private site."""
    text = os.environ.get(name, "").strip().lower()
    if text not in ("1", "true", "yes", "on", "0", "false", "no", "off", ""):
        raise InputError(f"{name} must be 1 or 0")
    return text in ("1", "true", "yes", "on")


def whole_number(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"{name} must be a whole number above zero")
    return int(text)
