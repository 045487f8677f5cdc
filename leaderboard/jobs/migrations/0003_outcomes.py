from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_submitted_code")]

    operations = [
        migrations.AddField("worker", "clock_fault", models.TextField(blank=True)),
        migrations.AddField("job", "failed_count", models.PositiveIntegerField(default=0)),
        migrations.RenameField("job", "standing", "placement"),
        migrations.RemoveConstraint("job", "job_waits_once"),
        migrations.AddConstraint(
            "job",
            models.UniqueConstraint(
                fields=["key"],
                condition=models.Q(state="queued", started_at=None, entry=""),
                name="job_waits_once",
            ),
        ),
    ]
