import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import leaderboard.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("leaderboard", "0012_fill_scores_and_aliases"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ProblemVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("hash", models.CharField(max_length=64)),
                ("terms", leaderboard.models.fields.JsonText(default=dict)),
                ("accepts", leaderboard.models.fields.JsonText(default=list)),
            ],
        ),
        migrations.AddField(
            model_name="case",
            name="output_bytes",
            field=models.FloatField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="kernel",
            name="cannot_tell",
            field=models.TextField(blank=True, editable=False),
        ),
        migrations.AddField(
            model_name="kernel",
            name="has_outdated_holds",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="kernel",
            name="problem_hash",
            field=models.CharField(blank=True, editable=False, max_length=64),
        ),
        migrations.AddField(
            model_name="submission",
            name="cannot_tell",
            field=models.TextField(blank=True, editable=False),
        ),
        migrations.AddField(
            model_name="submission",
            name="mismatch",
            field=models.CharField(
                blank=True,
                choices=[("earlier", "Earlier"), ("other", "Other")],
                editable=False,
                max_length=8,
            ),
        ),
        migrations.AddField(
            model_name="submission",
            name="problem_hash",
            field=models.CharField(blank=True, editable=False, max_length=64),
        ),
        migrations.AddField(
            model_name="submission",
            name="problem_key",
            field=models.CharField(blank=True, editable=False, max_length=64),
        ),
        migrations.AddField(
            model_name="version",
            name="l2_bytes",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="version",
            name="mismatch",
            field=models.CharField(blank=True, max_length=8),
        ),
        migrations.AddIndex(
            model_name="submission",
            index=models.Index(
                condition=models.Q(("cannot_tell", ""), _negated=True),
                fields=["kernel"],
                name="submission_cannot_tell",
            ),
        ),
        migrations.AddField(
            model_name="problemversion",
            name="kernel",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="problem_versions",
                to="leaderboard.kernel",
            ),
        ),
        migrations.AddConstraint(
            model_name="problemversion",
            constraint=models.UniqueConstraint(fields=("kernel", "hash"), name="problem_once"),
        ),
    ]
