from typing import Any

import django.db.models.deletion
from django.db import migrations, models

import leaderboard.alerts.chat


def keep_json_for_workflows(apps: Any, schema_editor: Any) -> None:
    """A workflow in Teams or Slack takes any JSON, and may have been built to read ours."""
    webhooks = apps.get_model("history", "Webhook").objects
    webhooks.filter(url__iregex="/(workflows|triggers)/").update(always_json=True)


class Migration(migrations.Migration):
    dependencies = [
        ("history", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="webhook",
            name="always_json",
            field=models.BooleanField(
                default=False,
                help_text="Even to a Teams or Slack workflow, if that reads the JSON itself.",
                verbose_name="always signed JSON",
            ),
        ),
        migrations.AddField(
            model_name="webhook",
            name="kernels",
            field=models.CharField(
                blank=True,
                help_text="Names or globs, separated by spaces, as in: nms gemm_*. Empty is every kernel.",
                max_length=2000,
            ),
        ),
        migrations.AlterField(
            model_name="delivery",
            name="alert",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="deliveries",
                to="history.alert",
            ),
        ),
        migrations.AlterField(
            model_name="webhook",
            name="url",
            field=models.CharField(
                help_text="A webhook address from Slack, Teams or Discord, or mailtos://USER:PASSWORD@HOST?from=SENDER&to=RECIPIENT. Any other http or https address gets signed JSON.",
                max_length=2000,
                validators=[leaderboard.alerts.chat.validate_address],
                verbose_name="address",
            ),
        ),
        migrations.RunPython(keep_json_for_workflows, migrations.RunPython.noop),
    ]
