"""Workers, the broker and the server are killed while jobs and uploads go on."""

import signal

import pytest

from tests.payloads import case_payload, payload
from tests.system.fleet import CELERY, PASSWORD, is_alive, running_fleet, wait_for


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with running_fleet(tmp_path_factory.mktemp("faults")) as fleet:
        yield fleet


@pytest.fixture
def fleet(shared):
    yield shared
    while shared.processes:
        shared.processes.pop().kill()
    shared.reset()


def upload_a_failure(zoo, kernel):
    """A case that passes and then fails, which is worth an alert."""
    failing = case_payload(correctness="failed", accept=False, accept_reason="wrong", error="wrong")
    for day, case in enumerate([case_payload(), failing], start=1):
        document = payload(kernel_id=kernel, ran_at=f"2026-01-0{day}T00:00:00Z", cases=[case])
        assert zoo.upload(document)[0] == 201


def test_a_worker_killed_in_mid_job_leaves_no_child_and_another_finishes_it(fleet):
    before = len(fleet.submissions())
    first = fleet.worker("first")
    job_id, child = fleet.held_job()

    first.stop(signal.SIGKILL)
    wait_for(lambda: not is_alive(child))
    fleet.release()
    fleet.worker("second")

    job = fleet.ended(job_id)
    assert (job["state"], job["attempts"], job["worker"]) == ("done", 2, "second/cpu")
    assert "went silent in attempt 1 of 3" in job["log"]
    assert len(fleet.submissions()) == before + 1


def test_a_frozen_worker_gives_way_and_a_stopped_one_hands_its_job_back(fleet):
    frozen = fleet.worker("frozen")
    job_id, first_child = fleet.held_job()
    frozen.popen.send_signal(signal.SIGSTOP)
    other = fleet.worker("other")
    [second_child] = wait_for(lambda: fleet.runs() - {first_child})

    frozen.popen.send_signal(signal.SIGCONT)
    frozen.until_it_says(f"Dropping job {job_id}")
    wait_for(lambda: not is_alive(first_child))
    job = fleet.job(job_id)
    assert (job["state"], job["attempts"], job["worker"]) == ("running", 2, "other/cpu")

    assert other.stop(signal.SIGTERM) == 0
    assert not is_alive(second_child)
    fleet.release()
    job = fleet.ended(job_id)
    assert (job["state"], job["attempts"], job["worker"]) == ("done", 2, "frozen/cpu")
    assert "Interrupted. The worker was stopped." in job["log"]


def test_a_restart_of_redis_loses_no_job(fleet):
    worker = fleet.worker()
    running, _ = fleet.held_job()
    lost = fleet.queue(preset="smoke")

    fleet.broker.kill()
    answer = fleet.post("jobs", kernel="toy", implementations=["plain"], device="cpu")
    fleet.broker.start()
    fleet.release()

    assert "The broker cannot be reached" in answer["warnings"][-1]
    jobs = [fleet.ended(job_id) for job_id in (running, lost, answer["jobs"][0]["id"])]
    assert [(job["state"], job["attempts"]) for job in jobs] == [("done", 1)] * 3
    assert len(fleet.runs()) == 3
    assert PASSWORD not in f"{answer}{worker.output}{fleet.zoo.log.read_text()}"


def test_a_worker_outlasts_a_server_that_is_down_when_its_job_ends(fleet):
    before = len(fleet.submissions())
    worker = fleet.worker()
    job_id, _ = fleet.held_job()

    fleet.zoo.kill()
    fleet.release()
    worker.until_it_says("Trying again once the server answers")
    fleet.zoo.start()

    job = fleet.ended(job_id)
    assert (job["state"], job["attempts"], len(fleet.runs())) == ("done", 1, 1)
    assert len(fleet.submissions()) == before + 1


def test_uploads_succeed_while_the_broker_is_down_and_alerts_are_caught_up(fleet):
    fleet.broker.kill()
    try:
        upload_a_failure(fleet.zoo, "brokerless")
        assert fleet.zoo.request("/health/")[0] == 200
        wait_for(lambda: fleet.zoo.get("alerts", kernel="brokerless")["results"])
    finally:
        fleet.broker.start()
    assert PASSWORD not in fleet.zoo.log.read_text()


def test_the_servers_celery_worker_raises_the_alert_after_an_upload(fleet, tmp_path):
    fleet.broker.client.flushall()
    # Served without `serve`, so that nothing but Celery can have done the work.
    fleet.zoo.kill()
    address = fleet.zoo.url.removeprefix("http://")
    wsgi = [*CELERY[:2], "gunicorn", "--bind", address, "leaderboard.site.wsgi"]
    server = fleet.spawn(wsgi, fleet.zoo.env | {"HOME": str(tmp_path)}).until_it_says("Listening")
    try:
        upload_a_failure(fleet.zoo, "by-celery")
        schedule = f"--schedule={tmp_path}/schedule"
        fleet.spawn([*CELERY, "beat", schedule], fleet.zoo.env)
        wait_for(lambda: fleet.broker.client.llen("zoo.server"))
        assert fleet.zoo.get("alerts", kernel="by-celery")["results"] == []

        fleet.spawn([*CELERY, "worker", "--concurrency=1"], fleet.zoo.env)
        wait_for(lambda: fleet.zoo.get("alerts", kernel="by-celery")["results"])
    finally:
        server.stop()
        fleet.zoo.start()
