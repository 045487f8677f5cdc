import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models

import leaderboard.models.fields


def keep_fleets_working(apps: Apps, schema_editor: object) -> None:
    """The tokens of an account that has had a worker may go on working anyone's named jobs."""
    accounts = apps.get_model("jobs", "Worker").objects.values("account")
    apps.get_model("leaderboard", "Token").objects.filter(account__in=accounts).update(role=1)


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0001_initial"),
        ("leaderboard", "0010_verified_runs"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="cases",
            field=leaderboard.models.fields.JsonText(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="job",
            name="entry",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="job",
            name="is_check",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="name",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="job",
            name="source",
            field=leaderboard.models.fields.JsonText(blank=True, default=dict),
        ),
        migrations.AddField(
            model_name="job",
            name="standing",
            field=leaderboard.models.fields.JsonText(blank=True, default=dict),
        ),
        migrations.AddField(
            model_name="job",
            name="verified",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="worker",
            name="accepts_code",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="worker",
            name="role",
            field=models.PositiveSmallIntegerField(
                choices=[
                    (0, "its own account's jobs"),
                    (1, "anyone's named jobs"),
                    (2, "trusted: submitted code too"),
                ],
                default=1,
            ),
        ),
        migrations.AddField(
            model_name="worker",
            name="sandbox_fault",
            field=models.TextField(blank=True),
        ),
        migrations.CreateModel(
            name="PendingResult",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("claim", models.CharField(max_length=64)),
                ("digest", models.CharField(max_length=64)),
                ("body", models.BinaryField()),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pending",
                        to="jobs.job",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("job", "claim", "digest"), name="pending_once")
                ],
            },
        ),
        migrations.RunPython(keep_fleets_working, migrations.RunPython.noop),
    ]
