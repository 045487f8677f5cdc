"""A program that was written against release 34a2e3e keeps working."""

import importlib
import inspect
import json
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest
from django.urls import resolve

from zoo import moved

# Each public module of that release, with its functions and classes and their arguments' names.
RELEASED = json.loads((Path(__file__).parent / "release_34a2e3e/names.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def accepted_arguments(thing):
    names = set(inspect.signature(thing).parameters)
    for module, by_path in moved.ARGUMENTS.items():
        for path, renamed in by_path.items():
            if reduce(getattr, path.split("."), importlib.import_module(module)) is thing:
                names |= renamed.keys()
    return names


@pytest.mark.parametrize("path", RELEASED)
def test_every_released_name_is_there_with_its_arguments(path):
    module = importlib.import_module(path)
    for name, arguments in RELEASED[path].items():
        thing = reduce(getattr, name.split("."), module)
        assert not arguments or set(arguments) <= accepted_arguments(thing), name


def test_an_old_path_gives_the_very_module_and_warns_at_the_line_that_used_it():
    code = (
        "import runner.outbox\n"
        "from runner.reasons import Setback\n"
        "import runner.upload.outbox as new\n"
        "assert runner.outbox is new and Setback is runner.reasons.CaseFailure"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert ":1: DeprecationWarning: runner.outbox is deprecated; use runner.upload." in done.stderr
    assert ":2: DeprecationWarning: Setback is deprecated; use CaseFailure from run" in done.stderr


def test_old_arguments_and_attributes_reach_the_new_ones():
    from runner.records import ImplementationRecord

    with pytest.warns(DeprecationWarning, match="contestant= is deprecated; use process="):
        record = ImplementationRecord(contestant="it", implementation=None, commit=None)
    assert (record.process, record.contestant) == ("it", "it")


@pytest.mark.django_db
def test_functions_that_became_methods_are_called_as_before():
    from leaderboard.tokens import account_named, create_token, find_token, revoke_token

    token, secret = create_token(account_named("someone"), name="ci")
    assert find_token(secret) == token
    revoke_token(token=token)
    assert find_token(secret) is None


@pytest.mark.parametrize(
    ("urlconf", "path"),
    [("api", "/imports/"), ("api", "/alerts/"), ("api", "/jobs/"), ("accounts", "/upload/")],
)
def test_a_urlconf_keeps_the_routes_that_it_had(urlconf, path):
    assert resolve(path, f"leaderboard.{urlconf}.urls").route == path[1:]
