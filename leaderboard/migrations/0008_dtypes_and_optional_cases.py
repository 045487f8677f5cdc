"""Give each case of a case file its dtype, and allow the state of one with `ranked: false`."""

from typing import Any

from django.db import migrations, models

_STATES = [
    (state, state.capitalize())
    for state in ("ranked", "waiting", "optional", "unmeasured", "retired", "withdrawn")
]


def fill_dtypes(apps: Any, editor: Any) -> None:
    cases = apps.get_model("leaderboard", "Case").objects
    for pk, definition in list(cases.values_list("pk", "definition")):
        if inputs := list(definition.get("inputs", {}).values()):
            first = next((tensor for tensor in inputs if tensor["shape"]), inputs[0])
            cases.filter(pk=pk).update(dtype=first["dtype"])


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0007_fill_untidy_history")]

    operations = [
        migrations.AddField("case", "dtype", models.CharField(blank=True, max_length=16)),
        migrations.AlterField("case", "state", models.CharField(choices=_STATES, max_length=12)),
        migrations.AlterField(
            "case",
            "chosen_state",
            models.CharField(blank=True, choices=_STATES, editable=False, max_length=12),
        ),
        migrations.RunPython(fill_dtypes, migrations.RunPython.noop),
    ]
