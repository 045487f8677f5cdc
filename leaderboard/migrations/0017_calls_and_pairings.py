from django.db import migrations, models

_RUN = "leaderboard.submission"


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0016_library_use")]

    operations = [
        migrations.AddField(
            "case", "calls", models.PositiveIntegerField(editable=False, null=True)
        ),
        migrations.AddField("case", "share", models.FloatField(editable=False, null=True)),
        migrations.AddField(
            "kernel", "traced_device", models.TextField(blank=True, editable=False)
        ),
        migrations.AlterField(
            "submission",
            "turns_key",
            models.CharField(blank=True, db_index=True, editable=False, max_length=32),
        ),
        migrations.CreateModel(
            "Pairing",
            [
                (
                    "submission",
                    models.OneToOneField(_RUN, models.CASCADE, primary_key=True, serialize=False),
                ),
                ("packed", models.BinaryField()),
                ("baseline", models.ForeignKey(_RUN, models.CASCADE, related_name="+")),
            ],
        ),
    ]
