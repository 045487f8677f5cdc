from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from leaderboard.models import Result, Token, Version
from leaderboard.moderation import withdraw
from tests.leaderboard.boards import FAILED, ranking, ranks, run, write_kernel

pytestmark = pytest.mark.django_db


def output_of(*arguments):
    call_command(*arguments, stdout=(written := StringIO()), stderr=StringIO())
    return written.getvalue()


@pytest.mark.parametrize(("flags", "name"), [((), "local"), (("--account", "ann"), "ann")])
def test_create_token_prints_only_the_token(flags, name):
    [secret] = output_of("create_token", "ci", *flags).splitlines()
    account = Token.objects.find(secret).account
    assert (account.username, account.has_usable_password()) == (name, False)


@pytest.mark.parametrize(
    "arguments",
    [
        ("create_token", " "),
        ("create_token", "ci", "--account", "no spaces"),
        ("promote_cases", "--kernel", "none"),
        ("promote_cases", "--kernel", "nms", "--case", "none"),
        ("accept_problem", "--kernel", "none"),
        ("accept_problem", "--kernel", "nms", "0123"),
        ("accept_problem", "--kernel", "nms", "--undo"),
        ("rebuild", "--kernel", "none"),
        ("serve", "--workers", "0"),
        ("serve", "--port", "70000"),
        ("export_data", "/no/such/folder/zoo.gz"),
        ("restore_data", "/no/such/file.gz"),
        ("restore_data", __file__),
    ],
)
def test_bad_usage_ends_in_a_message_and_status_2(arguments):
    with pytest.raises(CommandError) as caught:
        output_of(*arguments)
    assert caught.value.returncode == 2


def test_promote_cases_takes_globs(upload):
    upload(**run("first", a=1))
    upload(**run("second", a=2, b1=2, c=2))
    printed = output_of("promote_cases", "--kernel", "saxpy", "--case", "b*")
    assert printed == "Promoted b1\nStill waiting: 1. Name them with --case.\n"
    assert ranks() == {"second": 1, "first": None}


def test_rebuild_brings_back_every_derived_row(upload, account, kernel_root):
    write_kernel(kernel_root, a=1000, b=2000)
    upload(**run("k", 1, "v1", a=1, b=2))
    upload(**run("wrong", a=1, b=FAILED))
    withdraw(upload(**run("k", 2, "v2", a=9, b=9)), account)
    # From here on an upload's b means another case, but not in those stored before.
    write_kernel(kernel_root, a=1000, b=3000)
    upload(**run("k", 3, "v1", a=3, b=4))
    before, results = ranking(), Result.objects.count()
    Result.objects.all().delete()
    Version.objects.all().delete()
    assert output_of("rebuild", "--kernel", "saxpy") == "saxpy: 4 rebuilt\n"
    assert (ranking(), Result.objects.count()) == (before, results)
