import pytest

from zoo.paths import program_here, program_name


@pytest.mark.parametrize(
    ("started_as", "on_pages", "in_the_terminal"),
    [
        ("/opt/venv/bin/kernel-zoo", "kernel-zoo", "kernel-zoo"),
        ("manage.py", "./manage.py", "./manage.py"),
        ("/home/a b/manage.py", "./manage.py", "'/home/a b/manage.py'"),
    ],
)
def test_offered_commands_name_the_program_as_it_was_started(
    started_as, on_pages, in_the_terminal, monkeypatch
):
    monkeypatch.setattr("sys.argv", [started_as])
    assert (program_name(), program_here()) == (on_pages, in_the_terminal)
