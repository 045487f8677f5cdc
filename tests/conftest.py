"""Shared by all tests. It imports nothing that a bare GPU host lacks."""

import gc
import os
import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from threading import current_thread, main_thread

import pytest

ROOT = Path(__file__).resolve().parent.parent
SAMPLES_DIR = Path(os.environ.get("ZOO_SAMPLES_DIR", ROOT.parent / "shared"))

_CI_PREFIXES = (
    *("GITHUB_", "CI_", "BUILDKITE_", "CIRCLE_", "BITBUCKET_", "TRAVIS_", "DRONE_"),
    *("CHANGE_ID", "ghprb", "gitlab", "SYSTEM_PULLREQUEST_", "BUILD_SOURCEBRANCH", "JENKINS_"),
)

# Set before Django reads its settings, so that no test touches the user's data or server.
_DATA_DIR = os.environ["ZOO_DATA_DIR"] = tempfile.mkdtemp(prefix="zoo-tests-")
for _name in list(os.environ):
    if _name in ("ZOO_SERVER", "ZOO_TOKEN", "ZOO_KERNEL_PATH", "CELERY_BROKER_URL") or (
        _name.startswith(_CI_PREFIXES)
    ):
        del os.environ[_name]
# The bundled kernels go on the board, whatever branch and edits this checkout has.
os.environ["GIT_CEILING_DIRECTORIES"] = str(ROOT)

if find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded",
        derandomize=True,
        deadline=None,
        database=None,
        max_examples=60,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("seeded")


@pytest.fixture
def toy(tmp_path, monkeypatch):
    from tests.runner.toy import Toy  # It imports this file.

    made = Toy.create(tmp_path)
    for name in ("ZOO_KERNEL_PATH", "ZOO_DATA_DIR"):
        monkeypatch.setenv(name, made.env[name])
    return made


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip each test that starts a process")


def _skip_on_starting_a_process(event, _):
    if event != "subprocess.Popen":
        return
    if "PYTEST_CURRENT_TEST" in os.environ and current_thread() is main_thread():
        pytest.skip("it starts a process")


def pytest_configure(config):
    gc.set_threshold(20_000)
    if config.getoption("quick"):
        sys.addaudithook(_skip_on_starting_a_process)
    if find_spec("django"):
        import django

        os.environ["DJANGO_SETTINGS_MODULE"] = "leaderboard.site.settings"
        django.setup()


def pytest_collection_finish():
    """Otherwise every full garbage collection walks all the modules and tests."""
    gc.freeze()


def pytest_unconfigure():
    shutil.rmtree(_DATA_DIR, ignore_errors=True)


def pytest_ignore_collect(collection_path, config):
    """`pytest -m gpu` imports only tests/gpu, as the rest needs libraries a GPU host may lack."""
    if config.option.markexpr == "gpu" and collection_path.parent == ROOT / "tests":
        return collection_path.name != "gpu"
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("samples") and not SAMPLES_DIR.is_dir():
        pytest.skip("ZOO_SAMPLES_DIR does not exist")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs all that the tests need, so there a skip would hide a gap."""
    report = yield
    excused = item.get_closest_marker("gpu") or (
        item.get_closest_marker("samples") and not SAMPLES_DIR.is_dir()
    )
    if report.skipped and os.environ.get("ZOO_FORBID_SKIPS") and not excused:
        report.outcome = "failed"
        report.longrepr = f"skipped, which CI forbids: {report.longrepr}"
    return report
