"""Jobs from end to end: a real broker, server and Celery worker."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.runner.devices.pretend_gpu import child_environment
from tests.runner.programs.folders import printing, write_program
from tests.servers import MANAGE
from tests.system.fleet import CELERY, PASSWORD, is_alive, running_fleet, wait_for
from zoo.fleet import queue_of

# Any use of a database ends the worker: its data folder is also checked for an SQLite file.
WITHOUT_DATABASE = """
import os, runpy, sys
from django.db.backends.base.base import BaseDatabaseWrapper
BaseDatabaseWrapper.connect = lambda self: os._exit(99)
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    settings = {"ZOO_NIGHTLY_KERNELS": "no_such_kernel,toy", "ZOO_JOB_LEASE_S": "60"}
    with running_fleet(tmp_path_factory.mktemp("fleet"), **settings) as fleet:
        fleet.worker(command=[sys.executable, "-c", WITHOUT_DATABASE, MANAGE[1], "run_worker"])
        yield fleet


@pytest.fixture
def fleet(shared):
    yield shared
    shared.reset()


@pytest.fixture
def worker(shared):
    return shared.processes[0]


def test_the_command_queues_a_job_that_a_worker_with_no_database_runs(fleet, worker):
    printed = fleet.zoo.manage("enqueue_benchmarks", "--kernel", "toy").stdout
    job = fleet.ended(int(printed.removeprefix("Queued job ").partition(",")[0]))

    assert (job["state"], job["attempts"], job["worker"]) == ("done", 1, "one/cpu")
    assert (job["cases_done"], job["cases_total"]) == (1, 1)
    assert job["summary"] == "Uploaded 1 submission. Results: 1 passed."
    assert job["log"].count("[1/1] Measuring small") == 1
    assert job["submission_ids"] == [fleet.submissions()[0]["id"]]
    [entry] = fleet.zoo.get("leaderboard", kernel="toy", device=job["device"])["entries"]
    assert (entry["implementation"], entry["rank"]) == ("plain", 1)
    assert not list((fleet.folder / "one").glob("*.sqlite3"))
    shown = [worker.output, job["log"], fleet.zoo.log.read_text(), fleet.zoo.request("/jobs/")[1]]
    assert not any(secret in text for text in shown for secret in (PASSWORD, fleet.zoo.token))


def test_a_worker_runs_a_folders_own_program(fleet):
    folder = fleet.toy.folder.with_name("own")
    write_program(folder, printing(kernel_id="own"))
    for _ in range(2):
        job = fleet.ended(fleet.queue(kernel="own", stale=True))
        assert job["summary"] == "Uploaded 1 submission. Results: 1 passed."
    write_program(folder, "time.sleep(999)", "timeout = 0.2")
    job = fleet.ended(fleet.queue(kernel="own"))
    assert (job["state"], "did not end within 0.2 s" in job["summary"]) == ("failed", True)


def test_a_stale_job_runs_only_what_the_board_lacks(fleet):
    fleet.ended(fleet.queue(stale=True))
    assert fleet.ended(fleet.queue(stale=True))["summary"] == "The board is up to date."

    added = fleet.toy.write("kernels/toy/implementations/cpu/added")
    fleet.reset()
    job = fleet.ended(fleet.queue(stale=True))
    added.unlink()

    assert job["submission_ids"] == [fleet.submissions()[0]["id"]]
    assert fleet.submissions()[0]["implementation"] == "added"
    assert fleet.runs() == set()


def test_a_busy_worker_has_acknowledged_its_message_and_takes_no_other(fleet):
    first, _ = fleet.held_job()
    second = fleet.queue(preset="smoke")
    queue = queue_of(fleet.job(first)["device"])

    wait_for(lambda: fleet.broker.client.hlen("unacked") == 0)
    wait_for(lambda: "Measuring small" in fleet.job(first)["log"])
    assert fleet.broker.client.llen(queue) == 1
    assert fleet.job(second)["state"] == "queued"

    fleet.release()
    assert fleet.ended(first)["finished_at"] <= fleet.ended(second)["finished_at"]


def test_a_repeated_message_leads_to_no_second_run(fleet, worker):
    job_id, pid = fleet.held_job()
    fleet.broker.send(fleet.job(job_id)["device"], job_id)
    fleet.release()

    worker.until_it_says(f"Passing over a message for job {job_id}:")
    assert (fleet.ended(job_id)["attempts"], fleet.runs()) == (1, {pid})


def test_of_many_claims_at_once_one_wins(fleet):
    facts = {"name": "racer", "device": "Racer", "kind": "cpu", "kernels": {}, "stopped": True}
    worker_id, job_id = fleet.post("workers", **facts)["id"], fleet.queue(device="Racer")

    def claim(number):
        return fleet.try_post("jobs/claim", worker=worker_id, claim=str(number))[0]

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(claim, range(8))) == [200] + [204] * 7
    assert fleet.post(f"jobs/{job_id}/cancel")["attempts"] == 1


def test_a_message_that_holds_anything_but_an_id_is_refused(fleet, worker):
    [known] = [w for w in fleet.zoo.get("workers")["results"] if w["name"] == "one/cpu"]
    fleet.broker.send(known["device"], {"kernel": "toy", "implementation": "loose.py"})

    worker.until_it_says("refusing a message")
    assert fleet.runs() == set()


def test_cancelling_kills_the_run_and_uploads_nothing(fleet):
    job_id, pid = fleet.held_job()
    before = fleet.submissions()

    fleet.post(f"jobs/{job_id}/cancel")
    wait_for(lambda: not is_alive(pid))

    fleet.release()
    following = fleet.ended(fleet.queue())
    assert (fleet.job(job_id)["state"], following["state"]) == ("cancelled", "done")
    assert len(fleet.submissions()) == len(before) + 1


def test_a_broken_reference_fails_the_job_and_not_the_worker(fleet, worker):
    reference = fleet.toy.folder / "reference.py"
    sound = reference.read_text()
    reference.write_text("import os\nraise SystemExit(os.environ['ZOO_TOKEN'])")
    job = fleet.ended(fleet.queue())
    reference.write_text(sound)

    assert (job["state"], job["attempts"]) == ("failed", 1)
    assert "[hidden]" in job["summary"]
    assert fleet.zoo.token not in job["log"] + worker.output
    assert worker.popen.poll() is None


def test_the_servers_tasks_go_to_its_own_celery_worker_alone(fleet, worker):
    fleet.ended(fleet.queue())
    newest = fleet.zoo.get("jobs")["results"][0]["id"]
    # What beat does when the hour comes.
    beat = (
        "from celery.beat import Scheduler; from leaderboard.site.celery import app; "
        "app.loader.import_default_modules(); beat = Scheduler(app); "
        "beat.apply_entry(beat.schedule['nightly'])"
    )
    assert fleet.spawn([sys.executable, "-c", beat], fleet.zoo.env).popen.wait(120) == 0

    celery = fleet.spawn([*CELERY, "worker", "--pool=solo", "--loglevel=info"], fleet.zoo.env)
    celery.until_it_says("No nightly run of no_such_kernel")
    job = fleet.ended(wait_for(lambda: fleet.zoo.get("jobs")["results"][0]["id"] - newest) + newest)
    celery.stop()

    assert (job["kernel"], job["stale"], job["state"]) == ("toy", True, "done")
    assert "zoo.queue_nightly" in celery.output
    assert "zoo.queue_nightly" not in worker.output
    assert PASSWORD not in celery.output


def test_a_worker_with_a_wrong_token_says_so(fleet):
    env = fleet.worker_env("wrong") | {"ZOO_TOKEN": "zoo_unknown"}
    process = fleet.spawn([sys.executable, "-m", "runner.worker", "--device", "cpu"], env)

    assert process.popen.wait(120) == 2
    assert "set ZOO_TOKEN to a valid token" in process.output


def test_each_device_of_a_host_gets_a_worker_of_its_own(fleet):
    def online():
        return {w["name"] for w in fleet.zoo.get("workers")["results"] if w["online"]}

    host = fleet.worker("host", "--device", "auto", "--device", "cpu", **child_environment())
    wait_for(lambda: {"host/cuda:0", "host/cpu"} <= online())
    order = {"kernel": "reduce_sum", "implementations": ["simple"], "preset": "smoke"}
    job = fleet.ended(fleet.queue(**order, device="cuda"))

    assert (job["state"], job["worker"]) == ("done", "host/cuda:0")
    assert host.stop(signal.SIGINT) == 0
    assert online() == {"one/cpu"}
