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
# What is printed with no command. Written out, as asking each command would import them all.
COMMANDS = {
    "Measure": {
        "run_benchmarks": "check, time and upload a kernel's implementations",
        "inspect_implementation": "show a CUDA kernel's registers, spills and occupancy",
        "mcp": "let an agent read problems and evaluate code, over MCP",
        "new_kernel": "start a kernel of your own",
        "import_kernels": "bring problems from KernelBench, FlashInfer-Bench or SOL-ExecBench",
        "audit_cases": "show whether a kernel's cases catch its mutants",
    },
    "Use results": {
        "serve": "serve the dashboard and the REST API",
        "import_results": "upload another tool's results",
        "compare_results": "say whether one set of results is slower than another",
        "export_kernels": "write the winners into a Python package",
    },
    "Run a fleet": {
        "submit": "send your code to be checked, timed and ranked by a worker",
        "enqueue_benchmarks": "queue a kernel for the workers",
        "run_worker": "run queued jobs on this machine",
    },
    "Administer": {
        "create_token": "make a token for uploads",
        "createsuperuser": "make an admin's login",
        "promote_cases": "make new and edited cases count towards ranks",
        "accept_problem": "keep the ranks after an edit that changes no answer",
        "migrate": "bring the database up to date after an upgrade",
        "export_data": "write the whole database to one file",
        "restore_data": "load that file into an empty database",
        "rebuild": "derive results and standings anew from the documents",
    },
}


@exit_on_interrupt()
def main() -> None:
    # These take long enough for a Ctrl-C to fall among them.
    from importlib.metadata import version
    from importlib.util import find_spec
    from pathlib import Path

    import django
    from django.core.management import execute_from_command_line

    from leaderboard.site.database import make_data_dir, prepare_database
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


def overview(program: str) -> str:
    lines = [f"usage: {program} COMMAND [--help]"]
    for title, commands in COMMANDS.items():
        lines += ["", f"{title}:", *(f"  {name:24}{does}" for name, does in commands.items())]
    lines += ["", f"To begin: {program} run_benchmarks --kernel nms"]
    lines += [f"Django's own commands work too; {program} help --commands lists them."]
    return "\n".join(lines)
