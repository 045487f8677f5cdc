import pytest
from django.core.management import get_commands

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
