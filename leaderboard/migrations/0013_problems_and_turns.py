"""The tables and columns of this release. The next migration fills them."""

from django.db import migrations, models
from django.db.migrations import AddField, AddIndex, RemoveField
from django.utils import timezone

from leaderboard.models.fields import JsonText

_MISMATCHES = [("earlier", "Earlier"), ("other", "Other")]


def _reference(model: str) -> "models.ForeignKey[models.Model]":
    return models.ForeignKey(
        model, models.SET_NULL, null=True, editable=False, related_name="+", db_index=False
    )


def _key(length: int) -> "models.CharField[str, str]":
    return models.CharField(blank=True, editable=False, max_length=length)


def _flag() -> "models.BooleanField[bool, bool]":
    return models.BooleanField(default=False, editable=False)


def _index(name: str, *fields: str, condition: models.Q | None = None) -> models.Index:
    return models.Index(name=name, fields=fields, condition=condition)


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0012_fill_scores_and_aliases")]

    operations = [
        migrations.CreateModel(
            name="ProblemVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kernel",
                    models.ForeignKey(
                        "leaderboard.kernel",
                        models.CASCADE,
                        related_name="problem_versions",
                        db_index=False,
                    ),
                ),
                ("hash", models.CharField(max_length=64)),
                ("terms", JsonText(default=dict)),
                ("accepts", JsonText(default=list)),
            ],
        ),
        migrations.AddConstraint(
            "problemversion",
            models.UniqueConstraint(fields=("kernel", "hash"), name="problem_once"),
        ),
        migrations.DeleteModel("StretchCase"),
        migrations.DeleteModel("Stretch"),
        RemoveField("board", "packed_to"),
        RemoveField("board", "packed_revision"),
        RemoveField("board", "rewrites"),
        AddField("board", "is_default", _flag()),
        AddField("case", "output_bytes", models.FloatField(editable=False, null=True)),
        AddField("document", "submitted_files", JsonText(default=dict)),
        AddField("document", "time_metric", models.TextField(blank=True)),
        RemoveField("kernel", "owner_is_chosen"),
        AddField("kernel", "cannot_tell", models.TextField(blank=True, editable=False)),
        AddField("kernel", "problem_hash", _key(64)),
        AddField("kernel", "default_device", _reference("leaderboard.device")),
        AddField("kernel", "settled_by", _reference("leaderboard.submission")),
        AddField("submission", "cannot_tell", models.TextField(blank=True, editable=False)),
        AddField(
            "submission",
            "mismatch",
            models.CharField(blank=True, choices=_MISMATCHES, editable=False, max_length=8),
        ),
        AddField("submission", "problem_hash", _key(64)),
        AddField("submission", "problem_key", _key(64)),
        AddField("submission", "turns_key", _key(32)),
        AddField("submission", "file_key", _key(32)),
        AddField("submission", "entry_file", models.TextField(blank=True, editable=False)),
        AddField("submission", "is_outdated", _flag()),
        AddField("submission", "timed_by_worker", _flag()),
        AddIndex("submission", _index("submission_of_file", "file_key")),
        AddIndex(
            "submission",
            _index("submission_cannot_tell", "kernel", condition=~models.Q(cannot_tell="")),
        ),
        AddIndex(
            "submission",
            _index("submission_outdated", "kernel", condition=models.Q(is_outdated=True)),
        ),
        RemoveField("version", "stamp"),
        migrations.RenameField("version", "recent", "run_ids"),
        AddField("version", "first_placed_at", models.DateTimeField(default=timezone.now)),
        AddField("version", "l2_bytes", models.FloatField(null=True)),
        AddField("version", "mismatch", models.CharField(blank=True, max_length=8)),
        AddField("version", "is_submitted", models.BooleanField(default=False)),
        AddField("version", "timed_by_worker", models.BooleanField(default=False)),
        AddField("version", "is_failed_try", models.BooleanField(default=False)),
        AddIndex("version", _index("version_series", "entry", "branch_key", "placed_at")),
    ]
