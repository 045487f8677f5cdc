import pytest
from django.core.management import get_commands, load_command_class

from leaderboard.site.manage import main


@pytest.mark.parametrize("arguments", [[], ["help"], ["--help"]])
def test_the_overview_lists_every_command_of_ours(monkeypatch, capsys, arguments):
    monkeypatch.setattr("sys.argv", ["kernel-zoo", *arguments])
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "leaderboard.site.settings")
    main()
    lines = capsys.readouterr().out.splitlines()
    listed = {line.split()[0] for line in lines if line.startswith("  ")}
    ours = {name for name, app in get_commands().items() if app.startswith(("runner", "leader"))}
    assert listed == ours | {"createsuperuser"}


def test_djangos_own_flags_work_and_are_in_no_help():
    for name, app in get_commands().items():
        if app.startswith(("runner", "leader")):
            parser = load_command_class(app, name).create_parser("kernel-zoo", name)
            flags = [
                "settings",
                "pythonpath",
                "traceback",
                "verbosity",
                "no-color",
                "force-color",
                "version",
            ]
            assert {f"--{flag}" for flag in flags} <= parser._option_string_actions.keys()
            shown = parser.format_help()
            assert not [flag for flag in [*flags, "skip-checks"] if f"--{flag}" in shown], name
