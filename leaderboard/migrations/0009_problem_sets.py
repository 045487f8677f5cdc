"""Give each kernel the problem set that its folder names."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0008_dtypes_and_optional_cases")]

    operations = [
        migrations.AddField("kernel", "set_name", models.TextField(blank=True, editable=False)),
    ]
