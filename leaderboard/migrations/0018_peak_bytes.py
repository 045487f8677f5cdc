from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0017_calls_and_pairings")]

    operations = [migrations.AddField("result", "peak_bytes", models.FloatField(null=True))]
