from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def analyse_again(apps: Any, editor: Any) -> None:
    """So that the failures which have passed since are found to be fixed."""
    alerts = apps.get_model("history", "Alert").objects.filter(state="open", failed_count__gt=0)
    entries = apps.get_model("leaderboard", "Entry").objects
    entries.filter(pk__in=alerts.values("submission__entry")).update(
        revision=models.F("revision") + 1
    )


class Migration(migrations.Migration):
    dependencies = [
        ("history", "0002_chat"),
        ("leaderboard", "0011_scores_and_aliases"),
    ]

    operations = [
        migrations.AddField(
            model_name="alert",
            name="fixed_in",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="leaderboard.submission",
            ),
        ),
        migrations.AlterField(
            model_name="alert",
            name="state",
            field=models.CharField(
                choices=[
                    ("open", "Open"),
                    ("accepted", "Accepted"),
                    ("muted", "Muted"),
                    ("fixed", "Fixed"),
                ],
                default="open",
                max_length=8,
            ),
        ),
        migrations.RunPython(analyse_again, migrations.RunPython.noop),
    ]
