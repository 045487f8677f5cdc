from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("leaderboard", "0009_problem_sets"),
    ]

    operations = [
        migrations.AddField(
            model_name="submission",
            name="verified",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="token",
            name="role",
            field=models.PositiveSmallIntegerField(
                choices=[
                    (0, "its own account's jobs"),
                    (1, "anyone's named jobs"),
                    (2, "trusted: submitted code too"),
                ],
                default=0,
                editable=False,
            ),
        ),
        migrations.AddField(
            model_name="version",
            name="verified",
            field=models.BooleanField(default=False),
        ),
    ]
