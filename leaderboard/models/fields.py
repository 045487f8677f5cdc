"""Columns that behave alike on SQLite and PostgreSQL."""

import hashlib
import json
from typing import Any

import orjson
from django.db import models

KEY_LENGTH = 32


def key_of(*names: str) -> str:
    """What is indexed in place of names, which may be longer than PostgreSQL can index."""
    # What json.dumps writes for the list, which would build an encoder for each key.
    text = f"[{', '.join(map(json.dumps, names))}]"
    return hashlib.sha256(text.encode()).hexdigest()[:KEY_LENGTH]


class JsonText(models.JSONField):
    """JSON kept as text. PostgreSQL's own type would reorder keys, such as a case's axes."""

    def get_internal_type(self) -> str:
        return "TextField"

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> str:
        return json.dumps(value, separators=(",", ":"))


class DerivedJson(JsonText):
    """For the server's own bulky figures. orjson is quicker, but holds no integer past 64 bits."""

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> str:
        return orjson.dumps(value, default=tuple).decode()

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Any:
        return None if value is None else orjson.loads(value)
