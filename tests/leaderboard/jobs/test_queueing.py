import re
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from leaderboard.jobs import queueing
from leaderboard.jobs.chores import forget_leftovers
from leaderboard.jobs.models import Job, Worker
from leaderboard.models import Device, key_of
from leaderboard.scheduler import tasks
from leaderboard.site.celery import nightly_schedule
from tests.leaderboard.jobs.authors import logged_in, submit
from zoo.fleet import queue_of


def devices(response):
    return [job["device"] for job in response.json()["jobs"]]


def test_a_job_is_queued_for_each_model_whose_workers_have_the_kernel(caller, sent):
    caller.announce("a/cuda:0", "H100")
    caller.announce("a/cuda:1", "H100")
    caller.announce("b/cuda:0", "A100")
    caller.announce("c/cuda:0", "T4", kernels={"softmax": ["tuned"]})

    response = caller.post("jobs", kernel="nms")

    assert (response.status_code, devices(response)) == (201, ["A100", "H100"])
    assert response.json()["warnings"] == []
    assert sent == [(queue_of(job["device"]), [job["id"]]) for job in response.json()["jobs"]]


@pytest.mark.parametrize("name", ["H100 PCIe", "h100 pcie", "cuda", "Hopper"])
def test_a_model_is_found_by_name_kind_or_the_board_it_is_an_alias_of(caller, name):
    board = Device.objects.create(key=key_of("Hopper"), name="Hopper")
    Device.objects.create(key=key_of("H100 PCIe"), name="H100 PCIe", alias_of=board)
    caller.announce("a/cuda:0", "H100 PCIe")
    caller.announce("a/cpu", "Xeon", kind="cpu")

    assert devices(caller.post("jobs", kernel="nms", device=name)) == ["H100 PCIe"]


def test_a_job_for_a_model_with_no_worker_waits_with_a_warning(caller):
    caller.announce()
    response = caller.post("jobs", kernel="nms", device="B200")

    assert (response.status_code, devices(response)) == (201, ["B200"])
    assert "There are workers for H100" in response.json()["warnings"][0]


def test_a_job_that_its_workers_could_not_run_comes_with_a_warning(caller):
    caller.announce()
    [warning] = caller.post("jobs", kernel="topk", device="H100").json()["warnings"]
    assert "missing on host/cuda:0" in warning


def test_a_workers_names_are_printable(caller):
    response = caller.post("workers", name="a", device="\x1b[2J", kind="cpu", kernels={})
    assert (response.status_code, response.json()["errors"][0]["path"]) == (400, "device")


@pytest.mark.django_db(transaction=True)
def test_jobs_and_workers_survive_export_and_restore(caller, tmp_path):
    caller.start(implementations=["bitmask"])
    rows = [list(model.objects.values()) for model in (Job, Worker)]

    call_command("export_data", tmp_path / "all.gz", stdout=StringIO())
    call_command("flush", interactive=False)
    call_command("restore_data", tmp_path / "all.gz", stdout=StringIO())

    assert [list(model.objects.values()) for model in (Job, Worker)] == rows


def test_a_worker_is_expected_back_for_a_day_and_forgotten_after_a_month(caller, wait):
    job_id = caller.start()
    wait(3600)
    assert "is online" in caller.post("jobs", kernel="nms").json()["warnings"][0]
    wait(86_400)
    assert "run_worker" in caller.post("jobs", kernel="nms").json()["errors"][0]["message"]

    wait(30 * 86_400)
    forget_leftovers()
    assert (Worker.objects.count(), caller.job(job_id)["worker"]) == (0, None)


def test_a_kernel_that_only_a_worker_has_can_be_queued(caller):
    caller.announce(kernels={"private": ["mine"]})
    assert caller.post("jobs", kernel="private", implementations=["mine"]).status_code == 201


def test_an_equal_job_that_still_waits_is_not_queued_twice(caller, sent):
    started, waiting = caller.start(), caller.queue()
    again = caller.post("jobs", kernel="nms", device="H100")

    assert (again.status_code, again.json()["jobs"][0]["id"], len(sent)) == (200, waiting, 2)
    assert len({started, waiting, caller.queue(stale=True)}) == 3


@pytest.mark.parametrize(
    ("order", "path"),
    [
        ({"kernel": "../nms"}, "kernel"),
        ({"kernel": "--help"}, "kernel"),
        ({"kernel": "unknown"}, "kernel"),
        ({"kernel": None}, "kernel"),
        ({"implementations": ["/tmp/mine.py"]}, "implementations"),
        ({"implementations": ["mine.py"]}, "implementations"),
        ({"implementations": ["bitmask\n"]}, "implementations"),
        ({"implementations": "bitmask"}, "implementations"),
        ({"preset": "unknown"}, "preset"),
        ({"device": "two\nlines"}, "device"),
        ({"device": "x" * 201}, "device"),
        ({"device": "\0"}, "device"),
        ({"stale": []}, "stale"),
        ({"source": "print(1)"}, "source"),
        ({"implementations": [[]] * 30_000}, ""),
    ],
)
def test_a_bad_order_is_refused_by_its_path_and_stores_nothing(caller, sent, order, path):
    response = caller.post("jobs", **{"kernel": "nms", "device": "H100", **order})

    assert (response.status_code, response.json()["errors"][0]["path"]) == (400, path)
    assert (Job.objects.count(), sent) == (0, [])


@pytest.mark.parametrize("body", ["", "[]", "null", "{"])
def test_a_body_that_is_no_object_is_refused(api, sent, body):
    assert api.post("/api/v1/jobs/", body, content_type="application/json").status_code == 400


def test_queueing_needs_a_token(client, db, sent):
    assert client.post("/api/v1/jobs/", {"kernel": "nms", "device": "H100"}).status_code == 401


def test_a_full_queue_takes_no_more(caller, monkeypatch):
    monkeypatch.setattr(queueing, "MAX_OPEN_JOBS", 1)
    caller.queue()
    assert caller.post("jobs", kernel="nms", device="A100").status_code == 409


def test_the_list_is_filtered_and_paged(caller, client):
    running, first, second = caller.start(), caller.queue(), caller.queue(device="A100")

    def ids(query):
        return [job["id"] for job in client.get(f"/api/v1/jobs/?{query}").json()["results"]]

    assert ids("") == [second, first, running]
    assert ids("state=queued&device=H100&kernel=nms") == [first]
    assert ids(f"limit=1&cursor={second}") == [first]
    assert client.get(f"/api/v1/jobs/{10**30}/").status_code == 404


@pytest.mark.parametrize(
    "broker", ["amqp://user:secret@broker.invalid", "redis://:secret/x@broker.invalid/0"]
)
def test_with_a_malformed_broker_every_part_says_what_to_set(api, settings, broker):
    settings.CELERY_BROKER_URL = broker
    queued = api.post("/api/v1/jobs/", {"kernel": "nms"}, content_type="application/json")
    listed, page = api.get("/api/v1/jobs/"), api.get("/jobs/")

    assert [r.status_code for r in (queued, listed, page)] == [409, 200, 200]
    assert all("CELERY_BROKER_URL" in r.text for r in (queued, listed, page))
    assert "secret" not in queued.text + listed.text + page.text
    with pytest.raises(CommandError, match="CELERY_BROKER_URL") as raised:
        call_command("enqueue_benchmarks", kernel="nms", device="H100")
    assert (raised.value.returncode, Job.objects.count()) == (2, 0)


def test_the_command_passes_on_its_flags(caller):
    flags = [
        "--kernel",
        "nms",
        "--device",
        "H100",
        "--implementation",
        "bitmask",
        "--preset",
        "smoke",
        "--stale",
    ]
    out, err = StringIO(), StringIO()
    call_command("enqueue_benchmarks", *flags, stdout=out, stderr=err)

    job = Job.objects.get()
    assert (job.implementations, job.preset, job.stale) == (["bitmask"], "smoke", True)
    assert out.getvalue().startswith(f"Queued job {job.pk}, nms on H100: http://")
    assert out.getvalue().endswith(f"/jobs/{job.pk}/\n")
    assert 'No worker for "H100"' in err.getvalue()


def test_beat_has_a_schedule_only_when_kernels_are_named(settings):
    assert nightly_schedule() == {}

    settings.ZOO_NIGHTLY_KERNELS, settings.ZOO_NIGHTLY_AT = ["nms"], "3:15"
    schedule = nightly_schedule()["nightly"]["schedule"]
    assert (schedule.hour, schedule.minute) == ({3}, {15})

    settings.ZOO_NIGHTLY_AT = "midnight"
    with pytest.raises(SystemExit, match="ZOO_NIGHTLY_AT"):
        nightly_schedule()


@pytest.mark.django_db(transaction=True)  # A chore closes a connection that is in a transaction.
def test_the_night_is_queued_once_when_serve_and_beat_both_call(caller, sent, settings):
    settings.ZOO_NIGHTLY_KERNELS, settings.ZOO_NIGHTLY_AT = ["nms"], f"{timezone.now():%H:%M}"
    caller.announce("a/cuda:0", "H100")
    tasks.queue_nightly()
    Job.objects.update(state="running", started_at=timezone.now())
    tasks.queue_nightly()
    assert [(job.kernel, job.stale) for job in Job.objects.all()] == [("nms", True)]


def test_a_worker_may_announce_thousands_of_kernels(caller):
    kernels = {f"problem{n}": [f"candidate{i}" for i in range(12)] for n in range(2000)}
    caller.announce(kernels=kernels)
    assert caller.job(caller.queue(kernel="problem1999"))["state"] == "queued"


def test_accounts_take_turns_and_a_job_shows_its_place(fleet, ada, stranger):
    a1, a2, a3 = (submit(ada, code) for code in "123")
    assert fleet.claim("first")["id"] == a1
    s1, s2 = (submit(stranger, code) for code in "12")

    assert [ada.job(pk)["place"] for pk in (a1, s1, a2, s2, a3)] == [None, 1, 2, 3, 4]
    assert "4th in line" in ada.client.get(f"/jobs/{a3}/").text
    assert fleet.claim("first")["id"] == a1
    assert [fleet.claim(str(n))["id"] for n in range(4)] == [s1, a2, s2, a3]
    assert fleet.claim("last") is None


def test_a_kernel_that_a_worker_has_not_yet_told_of_is_queued_with_a_warning(caller):
    caller.announce()

    answer = caller.post("jobs", kernel="softmax").json()

    assert ([job["device"] for job in answer["jobs"]], len(answer["warnings"])) == (["H100"], 1)


def test_each_account_that_queues_a_run_has_its_own_job(caller, stranger):
    first, second = caller.queue(), stranger.queue()
    caller.post(f"jobs/{first}/cancel")

    assert (stranger.job(second)["state"], stranger.queue()) == ("queued", second)


def test_the_queue_offers_and_advises_what_the_workers_have(caller):
    caller.announce(device="Xeon", kind="cpu", kernels={"nms": ["sweep"]})

    form = logged_in("local").get("/jobs/queue/?kernel=nms").text
    refusal = caller.post("jobs", kernel="nms", implementations=["bitmask"])

    assert re.findall(r'<fieldset.*"(\w+)" hidden disabled', form) == ["cuda"]
    assert "no worker has bitmask of nms; Xeon has sweep" in refusal.text
