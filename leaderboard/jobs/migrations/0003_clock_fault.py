from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_submitted_code")]

    operations = [
        migrations.AddField(
            model_name="worker", name="clock_fault", field=models.TextField(blank=True)
        ),
    ]
