from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0003_clock_fault")]

    operations = [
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
