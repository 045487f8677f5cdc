"""Version.recent held each case's good runs as packed doubles in base64. They become JSON lists."""

import struct
from base64 import b64decode
from typing import Any

from django.db import migrations

_RUN = struct.Struct("<dqddd")


def unpack(apps: Any, schema_editor: Any) -> None:
    versions = apps.get_model("leaderboard", "Version").objects
    for pk in list(versions.values_list("pk", flat=True)):
        row = versions.filter(pk=pk)
        row.update(recent=list(map(_unpacked, row.values_list("recent", flat=True).get())))


def _unpacked(item: list[Any]) -> list[Any]:
    if not isinstance(item[1], str):
        return item
    case_id, packed, _, timestamp, *_ = item
    good = [
        [when, submission_id, *(None if figure < 0 else figure for figure in figures)]
        for when, submission_id, *figures in _RUN.iter_unpack(b64decode(packed))
    ]
    return [case_id, timestamp, good]


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0004_software_and_repeats")]

    # restore_data takes an empty database back, to load an older archive into it.
    operations = [migrations.RunPython(unpack, migrations.RunPython.noop)]
