"""Mark the runs that the present rules may hold or release. The server derives them again."""

import json
import zlib
from typing import Any

from django.db import migrations

from zoo.text import decode


def mark(apps: Any, editor: Any) -> None:
    runs = apps.get_model("leaderboard", "Submission").objects
    results = apps.get_model("leaderboard", "Result").objects
    documents = apps.get_model("leaderboard", "Document").objects
    runs.filter(held_count__gt=0).update(is_outdated=True)
    for pk, compressed in documents.values_list("pk", "compressed").iterator(chunk_size=20):
        if '"floor_s"' in (text := decode(zlib.decompress(compressed))):
            metrics = (metric for case in json.loads(text)["cases"] for metric in case["metrics"])
            floor_s = max((m["value"] for m in metrics if m["name"] == "floor_s"), default=0)
            if results.filter(submission=pk, time_s__lt=floor_s / 10).exists():
                runs.filter(pk=pk).update(is_outdated=True)


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0015_submitted_code")]

    operations = [migrations.RunPython(mark, migrations.RunPython.noop)]
