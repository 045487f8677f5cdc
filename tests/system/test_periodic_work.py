"""Periodic work with no `serve`, as under another WSGI server, and with no Celery worker."""

import sys

import pytest

from tests.system.fleet import CELERY, running_fleet, wait_for

WSGI = [sys.executable, "-m", "gunicorn", "leaderboard.site.wsgi", "--bind"]


@pytest.fixture
def fleet(tmp_path):
    with running_fleet(tmp_path, ZOO_JOB_LEASE_S="2", ZOO_JOB_ATTEMPTS="1") as fleet:
        yield fleet


def test_beat_and_a_worker_expire_leases_without_serve(fleet):
    zoo = fleet.zoo
    zoo.kill()
    fleet.spawn([*WSGI, zoo.url.removeprefix("http://")], zoo.env).until_it_says("Booting worker")
    worker = fleet.post(
        "workers", name="gone", device="cpu", kind="cpu", kernels={"toy": ["plain"]}
    )
    job_id = fleet.queue()
    fleet.post("jobs/claim", worker=worker["id"], claim="once")
    assert fleet.job(job_id)["state"] == "running"

    fleet.spawn([*CELERY, "worker", "--pool=solo"], zoo.env)
    fleet.spawn([*CELERY, "beat"], zoo.env)

    assert fleet.ended(job_id)["state"] == "failed"


def test_messages_do_not_pile_up_when_no_worker_takes_them(fleet):
    beat = fleet.spawn([*CELERY, "beat", "--loglevel=info"], fleet.zoo.env)

    wait_for(lambda: beat.output.count("Sending due task") >= 3)

    assert fleet.broker.client.llen("zoo.server") == 1
    assert "Error" not in beat.output
