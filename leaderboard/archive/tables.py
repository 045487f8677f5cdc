"""The archive's format: gzip of JSON Lines, the same from either database.

The first line names the format and each app's migration. Then comes, for each table, an object
with its columns, and its rows as lists.
"""

import base64
from typing import Any

from django.apps.registry import Apps
from django.db.models import Model

FORMAT = "kernel-zoo archive 1"
# Logins are signed with the secret key, which stays behind.
_LEFT_OUT = {"sessions.session"}


def archived_models(apps: Apps) -> dict[str, type[Model]]:
    """Those of every app, so that none has to register itself."""
    found = {model._meta.label_lower: model for model in apps.get_models(include_auto_created=True)}
    return {
        label: model
        for label, model in sorted(found.items())
        if label not in _LEFT_OUT and not model._meta.proxy
    }


def as_text(value: Any) -> str:
    """For a value that JSON has no type for: the text that its field's to_python reads."""
    return base64.b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)
