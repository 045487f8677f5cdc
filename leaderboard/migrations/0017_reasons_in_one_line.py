"""Anyone may read a reason, so it keeps no log, which quotes source. The documents have those."""

from typing import Any

from django.db import migrations

from zoo.errors import first_line

_REASON = 5  # Its place in a cell of a version.


def cut(apps: Any, editor: Any) -> None:
    results = apps.get_model("leaderboard", "Result").objects.filter(reason__contains="\n")
    for pk, reason in list(results.values_list("pk", "reason")):
        results.filter(pk=pk).update(reason=first_line(reason))
    versions = apps.get_model("leaderboard", "Version").objects
    for pk in list(versions.values_list("pk", flat=True)):
        cells = versions.values_list("cells", flat=True).get(pk=pk)
        if any("\n" in cell[_REASON] for cell in cells):
            for cell in cells:
                cell[_REASON] = first_line(cell[_REASON])
            versions.filter(pk=pk).update(cells=cells)


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0016_times_below_the_floor")]

    operations = [migrations.RunPython(cut, migrations.RunPython.noop)]
