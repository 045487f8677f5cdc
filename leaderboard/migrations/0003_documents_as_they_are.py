from typing import Any

from django.db import migrations


def store_uncompressed(apps: Any, editor: Any) -> None:
    """PostgreSQL would try to compress each document again, for nothing."""
    if editor.connection.vendor == "postgresql":
        editor.execute("ALTER TABLE leaderboard_document ALTER compressed SET STORAGE EXTERNAL")


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0002_stretches")]

    operations = [migrations.RunPython(store_uncompressed, migrations.RunPython.noop)]
