from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def analyse_again(apps: Any, editor: Any) -> None:
    """So that stored histories get their speed-ups, and boards a summary with today's fields."""
    apps.get_model("history", "Progress").objects.update(digest="")
    for name in ("Entry", "Board"):
        apps.get_model("leaderboard", name).objects.update(revision=models.F("revision") + 1)


class Migration(migrations.Migration):
    dependencies = [
        ("history", "0003_fixed_alerts"),
        ("leaderboard", "0014_fill_problems_and_turns"),
    ]

    operations = [
        migrations.CreateModel(
            name="Speedup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("before", models.FloatField()),
                ("after", models.FloatField()),
                ("ratio", models.FloatField()),
                ("confirmed", models.BooleanField()),
                (
                    "case",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="leaderboard.case",
                    ),
                ),
                (
                    "submission",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="speedups",
                        to="leaderboard.submission",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("submission", "case"), name="speedup_once")
                ],
            },
        ),
        migrations.RunPython(analyse_again, migrations.RunPython.noop),
    ]
