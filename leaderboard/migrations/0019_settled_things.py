from django.db import migrations, models


def reference(model: str) -> "models.ForeignKey[models.Model]":
    return models.ForeignKey(
        model, models.SET_NULL, null=True, editable=False, related_name="+", db_index=False
    )


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0018_turns")]

    operations = [
        migrations.RemoveField("kernel", "owner_is_chosen"),
        migrations.AddField("kernel", "default_device", reference("leaderboard.device")),
        migrations.AddField("kernel", "settled_by", reference("leaderboard.submission")),
        migrations.AddField(
            "board", "is_default", models.BooleanField(default=False, editable=False)
        ),
        migrations.AddField("document", "time_metric", models.TextField(blank=True)),
        migrations.AddField(
            "submission", "file_key", models.CharField(blank=True, editable=False, max_length=32)
        ),
        migrations.AddIndex(
            "submission", models.Index(fields=["file_key"], name="submission_of_file")
        ),
    ]
