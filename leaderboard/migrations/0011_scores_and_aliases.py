import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("leaderboard", "0010_verified_runs"),
    ]

    operations = [
        migrations.CreateModel(
            name="RunValues",
            fields=[
                (
                    "submission",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="run_values",
                        serialize=False,
                        to="leaderboard.submission",
                    ),
                ),
                ("packed", models.BinaryField()),
            ],
            options={
                "verbose_name_plural": "run values",
            },
        ),
        migrations.AddField(
            model_name="device",
            name="chosen_alias_of",
            field=models.ForeignKey(
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="leaderboard.device",
            ),
        ),
    ]
