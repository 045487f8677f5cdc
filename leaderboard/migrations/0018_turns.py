"""Record which runs took turns, from their documents."""

import json
import zlib
from typing import Any

from django.db import migrations, models

from leaderboard.models.fields import key_of
from zoo.text import decode


def fill(apps: Any, editor: Any) -> None:
    runs = apps.get_model("leaderboard", "Submission").objects
    documents = apps.get_model("leaderboard", "Document").objects
    for pk, compressed in documents.values_list("pk", "compressed").iterator(chunk_size=20):
        if '"turns_id"' in (text := decode(zlib.decompress(compressed))):
            document = json.loads(text)
            names = {metric["name"] for case in document["cases"] for metric in case["metrics"]}
            if document.get("turns_id") and "measured_alone" not in names:
                runs.filter(pk=pk).update(turns_key=key_of(document["turns_id"]))


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0017_reasons_in_one_line")]

    operations = [
        migrations.AddField(
            "submission", "turns_key", models.CharField(blank=True, editable=False, max_length=32)
        ),
        migrations.RunPython(fill, migrations.RunPython.noop),
    ]
