"""Columns for submitted code, which a migration of `jobs` fills, and one mark for outdated runs."""

from django.db import migrations, models

from leaderboard.models.fields import JsonText


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0014_problems_at_the_upgrade")]

    operations = [
        migrations.AddField("document", "submitted_files", JsonText(default=dict)),
        migrations.AddField(
            "submission", "entry_file", models.TextField(blank=True, editable=False)
        ),
        migrations.AddField(
            "submission", "is_outdated", models.BooleanField(default=False, editable=False)
        ),
        migrations.AddField(
            "submission", "timed_by_worker", models.BooleanField(default=False, editable=False)
        ),
        migrations.AddField("version", "is_submitted", models.BooleanField(default=False)),
        migrations.AddField("version", "timed_by_worker", models.BooleanField(default=False)),
        migrations.AddField("version", "is_failed_try", models.BooleanField(default=False)),
        migrations.AddIndex(
            "submission",
            models.Index(
                fields=["kernel"], condition=models.Q(is_outdated=True), name="submission_outdated"
            ),
        ),
        migrations.RemoveField("kernel", "has_outdated_holds"),
    ]
