"""Columns for the order of runs, for choices by owners and admins, and for former names."""

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import leaderboard.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("leaderboard", "0005_recent_runs_as_json"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="KernelAlias",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(editable=False, max_length=32, unique=True)),
                ("name", models.TextField()),
            ],
            options={
                "verbose_name_plural": "kernel aliases",
            },
        ),
        migrations.RemoveIndex(
            model_name="submission",
            name="submission_series",
        ),
        migrations.AddField(
            model_name="case",
            name="chosen_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="case",
            name="chosen_state",
            field=models.CharField(
                blank=True,
                choices=[
                    ("ranked", "Ranked"),
                    ("waiting", "Waiting"),
                    ("unmeasured", "Unmeasured"),
                    ("retired", "Retired"),
                    ("withdrawn", "Withdrawn"),
                ],
                editable=False,
                max_length=12,
            ),
        ),
        migrations.AddField(
            model_name="device",
            name="uploaded",
            field=leaderboard.models.fields.JsonText(default=dict, editable=False),
        ),
        migrations.AddField(
            model_name="entry",
            name="last_run_at",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(
            model_name="kernel",
            name="chosen_ranks_by",
            field=models.CharField(
                blank=True,
                choices=[
                    ("time", "Time"),
                    ("flops", "Floating-point operations a second"),
                    ("bytes", "Bytes a second"),
                    ("items", "Items a second"),
                ],
                editable=False,
                max_length=8,
            ),
        ),
        migrations.AddField(
            model_name="kernel",
            name="default_timing",
            field=models.TextField(
                blank=True,
                help_text="The timing method to show first. Empty follows the owner's runs.",
            ),
        ),
        migrations.AddField(
            model_name="kernel",
            name="folder",
            field=models.TextField(blank=True, editable=False),
        ),
        migrations.AddField(
            model_name="kernel",
            name="owner_is_chosen",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="submission",
            name="adopted_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="submission",
            name="commit_author",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="submission",
            name="commit_key",
            field=models.CharField(blank=True, editable=False, max_length=32),
        ),
        migrations.AddField(
            model_name="submission",
            name="commit_subject",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="submission",
            name="commit_time",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="submission",
            name="dated_at",
            field=models.DateTimeField(default=django.utils.timezone.now, editable=False),
        ),
        migrations.AddField(
            model_name="submission",
            name="device_facts",
            field=leaderboard.models.fields.JsonText(default=dict, editable=False),
        ),
        migrations.AddField(
            model_name="submission",
            name="is_copy",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="submission",
            name="placed_at",
            field=models.DateTimeField(default=django.utils.timezone.now, editable=False),
        ),
        migrations.AddField(
            model_name="version",
            name="dated_at",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(
            model_name="version",
            name="is_copy",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="version",
            name="peak_bytes_per_s",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="version",
            name="placed_at",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(
            model_name="version",
            name="stamp",
            field=models.CharField(blank=True, editable=False, max_length=32),
        ),
        migrations.AlterField(
            model_name="case",
            name="state",
            field=models.CharField(
                choices=[
                    ("ranked", "Ranked"),
                    ("waiting", "Waiting"),
                    ("unmeasured", "Unmeasured"),
                    ("retired", "Retired"),
                    ("withdrawn", "Withdrawn"),
                ],
                max_length=12,
            ),
        ),
        migrations.AlterField(
            model_name="kernel",
            name="owner",
            field=models.ForeignKey(
                blank=True,
                help_text="May change the kernel's settings.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="kernels",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddIndex(
            model_name="submission",
            index=models.Index(
                fields=["entry", "branch_key", "placed_at"], name="submission_series"
            ),
        ),
        migrations.AddIndex(
            model_name="submission",
            index=models.Index(fields=["commit_key", "kernel"], name="submission_of_commit"),
        ),
        migrations.AddField(
            model_name="kernelalias",
            name="kernel",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="aliases",
                to="leaderboard.kernel",
            ),
        ),
    ]
