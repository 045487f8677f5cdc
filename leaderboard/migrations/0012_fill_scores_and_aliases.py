"""Pack each run's values, as series.scores does, and take each alias for the one chosen."""

import struct
from collections import defaultdict
from typing import Any

from django.db import migrations
from django.db.models import F

_RUNS_AT_ONCE = 200


def fill(apps: Any, editor: Any) -> None:
    def rows(model: str) -> Any:
        return apps.get_model("leaderboard", model).objects

    ids = list(rows("Submission").order_by("pk").values_list("pk", flat=True))
    values = rows("RunValues")
    for start in range(0, len(ids), _RUNS_AT_ONCE):
        batch = ids[start : start + _RUNS_AT_ONCE]
        packed: dict[int, bytearray] = defaultdict(bytearray)
        counted = rows("Result").filter(submission__in=batch, counts=True, value__gt=0)
        for pk, case_id, value in counted.values_list("submission", "case", "value").iterator():
            packed[pk] += struct.pack("<qd", case_id, value)
        values.bulk_create(values.model(submission_id=pk, packed=bytes(packed[pk])) for pk in batch)
    rows("Device").update(chosen_alias_of=F("alias_of"))


def empty(apps: Any, editor: Any) -> None:
    apps.get_model("leaderboard", "RunValues").objects.all().delete()


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0011_scores_and_aliases")]

    operations = [migrations.RunPython(fill, empty)]
