"""An imported case's id ends in a hash, so whatever people read gives its label."""

import pytest
from django.core.management import call_command

from leaderboard import moderation
from leaderboard.models import Submission
from tests.leaderboard.boards import FAILED, entry, metrics, run
from tests.leaderboard.pages.reading import get, plain

pytestmark = pytest.mark.django_db


def labelled(name, **cases):
    return run(name, **{f"{n}-5f3a": {"label": f"N={n}", **told} for n, told in cases.items()})


def test_reasons_and_warnings_name_cases_by_their_labels(client, post, capsys):
    post(**labelled("whole", a={}, b={}, c={}))
    odd = post(**labelled("odd", a={"time_s": 0}, b=metrics(size=1), c={}, d={}))
    post(**labelled("wrong", a=FAILED))
    assert entry("wrong").reason == "Failed N=a: wrong at [3]. Lacks 2 of 3 cases: N=b, N=c"
    assert entry("wrong").missing_cases == ("b-5f3a", "c-5f3a")
    assert {"N=a.", "N=b.", "N=d."} <= set(" ".join(odd["warnings"]).split())
    pages = ("leaderboard", "workload", "scaling", "roofline", "cases")
    for path in ("/", "/standings/", *(f"/{page}/?kernel=saxpy" for page in pages)):
        assert "5f3a" not in plain(get(client, path)), path
    call_command("promote_cases", "--kernel", "saxpy", "--case", "N=d")
    assert capsys.readouterr().out == "Promoted N=d\n"


def test_a_withdrawn_run_is_listed_in_its_own_unit(client_of, upload, account):
    upload(**run("k", 1, x=metrics(gbps=8)))
    moderation.withdraw(Submission.objects.get(), account)
    owner = client_of("local")
    assert "8.00 GB/s" in get(owner, "/submissions/?show=withdrawn")
    upload(**run("k", 2, x=8e-3))
    assert "8.00 GB/s" in get(owner, "/submissions/?show=withdrawn")
