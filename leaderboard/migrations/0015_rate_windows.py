from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0014_fill_problems_and_turns")]

    operations = [
        migrations.CreateModel(
            "RateWindow",
            [
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=64, unique=True)),
                ("ends_at", models.DateTimeField()),
                ("count", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.RemoveField("token", "minute_started_at"),
        migrations.RemoveField("token", "uploads_in_minute"),
    ]
