import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import call_command
from django.urls import reverse

from leaderboard.site import environment
from tests.servers import installation
from zoo.errors import InputError


def test_processes_that_start_together_agree_on_one_private_key(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_DATA_DIR", str(tmp_path / "new"))
    with ThreadPoolExecutor(8) as pool:
        [key] = set(pool.map(lambda _: environment.secret_key(), range(8)))
    [file] = (tmp_path / "new").iterdir()
    assert len(key) >= 50
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("name", "value", "read"),
    [
        ("DATABASE_URL", "mysql://db/zoo", environment.database),
        ("DATABASE_URL", "postgres://db:port/zoo", environment.database),
        ("ZOO_PUBLIC_URL", "zoo.example.com", environment.public_url),
        ("ZOO_PUBLIC_URL", "https://example.com/zoo", environment.public_url),
        ("ZOO_PRIVATE", "perhaps", lambda: environment.switch("ZOO_PRIVATE")),
        ("ZOO_LIMIT", "many", lambda: environment.whole_number("ZOO_LIMIT", 1)),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value, read):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=name):
        read()


def test_the_deployment_check_is_clean_behind_a_tls_proxy(tmp_path):
    with installation(
        tmp_path, sqlite=True, empty=True, ZOO_PUBLIC_URL="https://zoo.example.com"
    ) as zoo:
        done = zoo.manage("check", "--deploy", "--fail-level", "WARNING")
    assert "no issues (0 silenced)" in done.stdout


@pytest.mark.sqlite
def test_serve_says_at_once_that_a_malformed_broker_stops_nightly_runs(tmp_path):
    variables = {"ZOO_NIGHTLY_KERNELS": "nms", "CELERY_BROKER_URL": "amqp://broker.invalid"}
    with installation(tmp_path, sqlite=True, **variables) as zoo:
        assert "no nightly runs. CELERY_BROKER_URL must" in zoo.start().log.read_text()


def test_debugging_is_off_unless_it_is_switched_on(tmp_path):
    with installation(tmp_path, sqlite=True, empty=True) as zoo:
        assert "\nDEBUG = True" not in zoo.manage("diffsettings").stdout
        assert "\nDEBUG = True" in zoo.manage("diffsettings", ZOO_DEBUG="1").stdout


def test_a_command_that_needs_no_database_leaves_no_trace(tmp_path):
    with installation(tmp_path, sqlite=True, empty=True) as zoo:
        assert zoo.manage("compare_results", "no", "none", check=False).returncode == 2
    assert not (tmp_path / "data").exists()


def test_the_admins_pages_pass_djangos_checks():
    assert reverse("admin:leaderboard_kernel_changelist")
    call_command("check", tags=["admin"], fail_level="WARNING")


def test_the_migrations_match_the_models(db):
    call_command("makemigrations", check=True, dry_run=True, verbosity=0)


@pytest.mark.parametrize("command", [["migrate"], ["create_token", "me"]])
def test_a_read_only_data_folder_is_named(tmp_path, command):
    with installation(tmp_path, sqlite=True, empty=True) as zoo:
        done = zoo.manage(*command, check=False, ZOO_DATA_DIR="/proc")
    assert done.returncode == 2
    assert "cannot write to the data folder /proc" in done.stderr
