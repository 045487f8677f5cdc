"""What an upgrade does to tokens and submitted code."""

import pytest
from django.core.management import call_command

from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.jobs.models import Job
from leaderboard.models import Submission, Token
from leaderboard.models.tokens import TokenRole
from tests.leaderboard.boards import entry, metrics, ranks, run
from tests.leaderboard.jobs.authors import CODE, H100, mine, submit, wrong


@pytest.mark.django_db(transaction=True)
def test_an_upgrade_lets_the_tokens_of_workers_accounts_go_on(caller, stranger):
    caller.announce()
    call_command("migrate", "leaderboard", "0009", verbosity=0)
    call_command("migrate", verbosity=0)

    roles = dict(Token.objects.values_list("account__username", "role"))
    assert roles == {"local": TokenRole.FLEET, "stranger": TokenRole.OWN}


@pytest.mark.django_db(transaction=True)
def test_an_upgrade_makes_submitted_code_self_reported_and_publishes_it(fleet, ada, upload):
    ada.queue(kernel="saxpy")
    fleet.work(mine(3, "named"))
    submit(ada, name="orphan")
    Job.objects.filter(pk=fleet.work(mine(5, "orphan"))).delete()
    job_id = submit(ada, source={"my.cu": CODE, "numeric": "lie"})
    fleet.work(mine(1), mine(2, "library", "v2"))
    submit(ada, "wrong")
    failed_id = fleet.work(wrong())
    with pytest.MonkeyPatch.context() as released:
        released.setattr("leaderboard.ingest.result_rows._LEAST_SHARE_OF_FLOOR", 0)
        liar = metrics(time_s=1e-9, floor_s=170e-9)
        upload("eve", device=H100, **run("liar", small=liar, large=liar))
    assert entry("liar").rank == 1
    call_command("migrate", "leaderboard", "0012", verbosity=0)

    call_command("migrate", verbosity=0)

    assert set(ranks(verified_only=True)) == {"library", "named"}
    for derive in (sync_catalogue, lambda: call_command("rebuild")):
        derive()
        assert ranks() == {"my": 1, "library": 2, "named": 3, "orphan": 4, "liar": None}
        assert ranks(verified_only=True) == {"library": 1, "named": 2}
    assert [job.pk for job in Job.objects.filter(failed_count=1)] == [failed_id]
    job = ada.job(job_id)
    assert (job["verified"], "before workers confirmed" in job["doubt"]) == (False, True)
    assert job["summary"].endswith(f"baseline. Not verified: {job['doubt']}.")
    own = Submission.objects.get(pk=job["submission_ids"][0])
    assert own.document.read().implementation.source == {"my.cu": CODE, "numeric": "lie"}
    assert not Submission.objects.filter(is_outdated=True).exists()
