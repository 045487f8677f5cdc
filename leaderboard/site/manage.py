"""The entry point of `manage.py` and `kernel-zoo`."""

import os
import signal
import sys

from zoo.interrupts import exit_on_interrupt

# Django's own commands. Ours prepare the database themselves, where they need one.
_NEED_TABLES = {
    "changepassword",
    "clearsessions",
    "createsuperuser",
    "dbshell",
    "dumpdata",
    "flush",
    "loaddata",
    "runserver",
    "shell",
}
_NEED_FOLDER = frozenset({"makemigrations", "migrate", "showmigrations", "sqlmigrate"})


def main() -> None:
    with exit_on_interrupt():
        _run()


def _run() -> None:
    # These take long enough for a Ctrl-C to fall among them.
    from importlib.metadata import version
    from importlib.util import find_spec
    from pathlib import Path

    import django
    from django.core.management import execute_from_command_line

    from leaderboard.site.database import make_data_dir, prepare_database
    from leaderboard.site.help import overview
    from zoo.errors import InputError

    # Not a default: a shell set up for another Django project must not redirect this one.
    os.environ["DJANGO_SETTINGS_MODULE"] = "leaderboard.site.settings"
    command = sys.argv[1] if len(sys.argv) > 1 else "help"
    if command in ("version", "--version"):
        print(version("kernel-zoo"))
        return
    if command in ("help", "-h", "--help") and len(sys.argv) <= 2:
        print(overview(Path(sys.argv[0]).name))
        return
    try:
        if os.environ.get("DATABASE_URL", "").startswith("postgres") and not find_spec("psycopg"):
            raise InputError('DATABASE_URL needs psycopg: pip install "psycopg[binary]"')
        if command in _NEED_TABLES and not {"-h", "--help"} & set(sys.argv):
            django.setup()
            prepare_database()
        elif command in _NEED_FOLDER:
            make_data_dir()
        if command == "shell":
            # At its prompt, Ctrl-C stops an import and not the shell.
            signal.signal(signal.SIGINT, signal.default_int_handler)
        execute_from_command_line()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
