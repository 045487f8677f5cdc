"""Submitted code on the server. The worker here is the test itself, over the real routes."""

import html
import json
import re
import shlex

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.test import Client
from django.urls import reverse

from leaderboard import moderation
from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.jobs.models import Job, PendingResult, Worker
from leaderboard.models import Submission, Token
from leaderboard.models.tokens import TokenRole, account_named
from tests.leaderboard.boards import FAILED, SKIPPED, entry, metrics, ranks, run, write_kernel
from tests.leaderboard.pages.reading import answer as answer_of
from tests.payloads import payload
from zoo.catalog import find_kernel
from zoo.fleet import queue_of
from zoo.problems.starters import starters

CODE = "void solution() {}\n"
H100 = {"name": "H100", "kind": "cuda"}


class Fleet:
    """A trusted worker that takes code."""

    def __init__(self, caller):
        self.caller = caller
        self.id = self.announce()

    def announce(self, **facts):
        offer = {"kernels": {"saxpy": ["library"]}, "accepts_code": True, "clock_fault": ""}
        return self.caller.announce(**offer | facts)

    def claim(self, claim="c"):
        answer = self.caller.post("jobs/claim", worker=self.id, claim=claim)
        return answer.json() if answer.status_code == 200 else None

    def hand_in(self, job_id, overrides, claim="c"):
        body = json.dumps(payload(**{"device": H100, **overrides}))
        route = f"/api/v1/jobs/{job_id}/results/?claim={claim}"
        return self.caller.client.post(route, body, "application/json").status_code

    def finish(self, job_id, claim="c", **more):
        answer = self.caller.post(f"jobs/{job_id}/finish", claim=claim, ending="done", **more)
        return answer.status_code

    def work(self, *runs, **more):
        job_id = self.claim()["id"]
        for overrides in runs:
            assert self.hand_in(job_id, overrides) == 204
        assert self.finish(job_id, **more) == 204
        return job_id


@pytest.fixture
def fleet(caller_as, kernel_root):
    (write_kernel(kernel_root, small=1000, large=4000) / "reference.py").touch()
    return Fleet(caller_as("fleet", TokenRole.TRUSTED))


@pytest.fixture
def ada(caller_as):
    return caller_as("ada", TokenRole.OWN)


def send(caller, code=CODE, file="my.cu", **order):
    return caller.post("jobs", **{"kernel": "saxpy", "source": {file: code}, **order})


def submit(caller, code=CODE, **order):
    answer = send(caller, code, **order)
    assert answer.status_code in (200, 201), answer.text
    return answer.json()["jobs"][0]["id"]


def confirmed(time_s, **more):
    return metrics(time_s=time_s, worker_time_s=time_s, **more)


def mine(time_s=1, name="my", version="v1", day=1):
    return run(name, day, version, small=confirmed(time_s), large=confirmed(time_s))


def wrong(version="bad", day=2):
    return run("my", day, version, small=confirmed(1), large=FAILED)


def logged_in(name):
    client = Client()
    client.force_login(account_named(name))
    return client


def test_the_result_is_the_submitters_and_verified_and_the_baseline_is_the_workers(
    fleet, ada, sent
):
    job_id = submit(ada)
    claimed = fleet.claim()
    assert (claimed["source"], claimed["entry"], claimed["name"]) == (
        {"my.cu": CODE},
        "my.cu",
        "my",
    )
    assert sent == [(queue_of("H100", code=True), [job_id])]

    fleet.work(mine(4), mine(2, "library", "v2"))

    job = ada.job(job_id)
    assert (job["rank"], job["ranked_count"], job["leader"]) == (2, 2, "library")
    assert (job["gap"], job["speedup"], job["verified"]) == (2, 0.5, True)
    assert job["summary"].startswith("Passed 2 cases. Rank 2 of 2 at 4.00 s, 2.00× the time of")
    times = [
        (c["case"], c["time_s"], c["baseline_time_s"], c["leader_time_s"]) for c in job["cases"]
    ]
    assert times == [("small", 4, 2, 2), ("large", 4, 2, 2)]
    assert [(e.account, e.trust) for e in (entry("my"), entry("library"))] == [
        ("ada", "verified"),
        ("fleet", "verified"),
    ]
    assert "source" not in job


def test_a_doubted_time_is_not_verified_and_may_be_tried_again(fleet, ada):
    job_id = submit(ada)
    fleet.work(mine(), doubt="the clocks differ")

    assert ada.job(job_id)["summary"].endswith("Not verified: the clocks differ.")
    assert (entry("my").trust, ada.job(job_id)["verified"]) == ("self-reported", False)
    assert submit(ada) != job_id


def test_a_failure_gives_its_error_and_no_rank(fleet, ada):
    job_id = submit(ada)
    fleet.work(run("my", small=FAILED | {"accept_reason": "wrong output"}), cases_total=2)

    job = ada.job(job_id)
    assert (job["rank"], job["cases"][0]["error"]) == (None, "wrong at [3]")
    assert (
        job["summary"] == "Failed 1 of 2 cases: wrong output. The job ended there, before the rest."
    )
    assert "wrong at [3]" in logged_in("bob").get(f"/jobs/{job_id}/").text


@pytest.mark.parametrize(
    ("small", "dtype", "summary"),
    [
        (4, "float32", "Passed 1 and skipped 1 of 2 cases: does not fit. Rank 2 of 2 on float32"),
        (SKIPPED, None, "Skipped 2 of 2 cases: does not fit. No rank"),
        (FAILED, None, "Failed 1 of 2 cases"),
    ],
)
def test_code_for_one_dtype_is_ranked_on_that(fleet, ada, kernel_root, small, dtype, summary):
    file = kernel_root / "saxpy/cases.json"
    written = json.loads(file.read_text())
    written["cases"][1]["inputs"]["x"]["dtype"] = "float16"
    file.write_text(json.dumps(written))
    job_id = submit(ada)

    fleet.work(run("my", small=small, large=SKIPPED), mine(2, "library", "v2"))

    job = ada.job(job_id)
    assert job["summary"].startswith(summary)
    assert (job["dtype"], job["rank"]) == (dtype, dtype and 2)
    assert ("dtype=float32" in job["board_url"]) == bool(dtype)


@pytest.mark.parametrize(("small", "tone"), [(1, "good"), (FAILED, "bad")])
def test_a_job_whose_code_failed_is_not_shown_in_green(fleet, ada, small, tone):
    job_id = submit(ada, check=True)
    fleet.work(run("my", small=small))

    assert logged_in("ada").get(f"/jobs/{job_id}/").context["state"].tone == tone


def test_an_accounts_own_uploads_cannot_move_its_verified_time(fleet, ada, upload, client):
    submit(ada)
    fleet.work(mine(4))
    for day in (2, 3):
        upload("ada", device=H100, **mine(1, day=day))

    for _ in range(2):
        assert (entry("my").score, entry("my").trust) == (1, "self-reported")
        verified = entry("my", verified_only=True)
        assert (verified.score, verified.trust) == (4, "verified")
        call_command("rebuild")
    [shown] = client.get("/api/v1/leaderboard/?kernel=saxpy&trust=verified").json()["entries"]
    assert (shown["score"], shown["trust"]) == (4, "verified")


def test_a_board_can_show_each_accounts_best(fleet, upload, client):
    for name, account, time_s in [("a", "ada", 1), ("b", "ada", 2), ("c", "bob", 4)]:
        upload(account, device=H100, **mine(time_s, name, name))
    upload("eve", device=H100, **run("d", small=FAILED))
    upload("bob", device=H100, **mine(8, "library", "l"))

    assert ranks(best_of_account=True) == {"a": 1, "c": 2, "d": None}
    board = client.get("/api/v1/leaderboard/?kernel=saxpy&best_of=account").json()
    assert [each["speedup"] for each in board["entries"]] == [8, 2, None]
    page = client.get(board["url"]).context["ranking"]
    assert [each.implementation for each in page.entries] == ["a", "c", "d"]
    assert "No run on this board is verified" in client.get(f"{board['url']}&trust=verified").text


def test_a_check_is_seen_by_its_author_alone_and_reaches_no_board(fleet, ada, stranger, client):
    job_id = submit(ada, check=True, name="hush")
    assert "hush" not in client.get("/jobs/").text
    fleet.work(run("hush", small=1))

    job = ada.job(job_id)
    assert (job["summary"], job["cases"][0]["time_s"]) == ("Passed 1 case.", None)
    assert not Submission.objects.exists()
    for other in (client, stranger.client, logged_in("bob")):
        for address in (
            f"/jobs/{job_id}/",
            f"/api/v1/jobs/{job_id}/",
        ):
            assert other.get(address).status_code == 404
        for address in ("/jobs/", "/api/v1/jobs/", "/jobs/?export=csv&table=ended"):
            assert "hush" not in other.get(address).text
    assert "hush" in logged_in("ada").get(f"/jobs/{job_id}/").text
    edit = f"/submit/?kernel=saxpy&job={job_id}"
    assert logged_in("bob").get(edit).status_code == 404
    assert client.get(edit).url.startswith(reverse("login"))


@pytest.mark.parametrize(
    ("file", "code", "check", "with_gpu", "device"),
    [
        ("my.cu", CODE, True, False, "emulated"),
        ("my.py", "import cupy", True, False, "emulated"),
        ("my.cu", CODE, True, True, "H100"),
        ("my.cpp", CODE, False, True, "Xeon"),
        ("my.py", "import torch", False, True, "H100"),
        ("my.py", "import torch", False, False, "Xeon"),
        ("my.cu", CODE, False, False, None),
    ],
)
def test_the_device_suits_the_code(fleet, ada, file, code, check, with_gpu, device):
    fleet.announce(name="host/cpu", device="Xeon", kind="cpu")
    fleet.announce(stopped=not with_gpu)

    answer = send(ada, code, file, check=check).json()

    if device:
        assert [job["device"] for job in answer["jobs"]] == [device]
    else:
        assert "--check" in answer["errors"][0]["message"]


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ({"source": {"my.cu": "x" * (2**20 + 1)}}, "limit of 1 MiB"),
        ({"source": {"my.cu": "é" * 2**19, "b.h": "x"}}, "limit of 1 MiB"),
        ({"source": {}}, "1 to 100 files"),
        ({"source": {"../my.cu": CODE}}, "not a file name"),
        ({"source": {"/my.cu": CODE}}, "not a file name"),
        ({"source": {"my.cu": CODE, "my.cu/a.h": ""}}, "both a file and a folder"),
        ({"source": {"my.cu": "\0ELF"}}, "NUL"),
        ({"source": {"my.cu": " \n"}}, "is empty"),
        ({"source": {"my.txt": CODE}}, "not a .cu"),
        ({"source": {"a.cu": CODE, "b.cu": CODE}}, "which of a.cu, b.cu"),
        ({"source": {"my.json": "{}"}}, "is no solution"),
        ({"source": CODE}, "Expected a dictionary"),
        ({"entry": "other.cu"}, "not among my.cu"),
        ({"name": "library"}, "name of the baseline"),
        ({"name": "\u200b"}, "one line"),
        ({"stale": True}, "without source"),
        ({"source": None, "check": True}, "source"),
        ({"device": "A100"}, "only on H100"),
        ({"device": "cpu"}, "runs on a GPU"),
        ({"device": "emulated"}, "takes no times"),
        ({"preset": "huge"}, "its presets: smoke, stress"),
        ({"kernel": "Saxpi"}, "did you mean saxpy?"),
    ],
)
def test_a_bad_submission_is_refused_with_the_cause(fleet, ada, order, words):
    answer = send(ada, **order)

    assert (answer.status_code, Job.objects.count()) == (400, 0)
    assert words in answer.text


def test_the_same_submission_gives_the_first_job_back(fleet, ada, stranger, kernel_root):
    first = submit(ada)
    assert send(ada, "\ufeff" + CODE.replace("\n", "\r\n")).status_code == 200
    fleet.work(mine())
    assert submit(ada) == first

    others = [submit(stranger), submit(ada, check=True), submit(ada, name="again")]
    moderation.withdraw(Submission.objects.get(), account_named("ada"))
    others.append(submit(ada))
    write_kernel(kernel_root, small=1001)
    assert len({first, *others, submit(ada)}) == 6


def test_an_account_may_have_only_so_many_waiting(fleet, ada, stranger, settings):
    settings.ZOO_JOBS_PER_ACCOUNT = 2
    first, _ = submit(ada, "1"), submit(ada, "2", name="second")

    refusal = send(ada, "3")
    assert (refusal.status_code, "ada has 2 submissions waiting" in refusal.text) == (409, True)
    assert (submit(ada, "1"), send(stranger).status_code) == (first, 201)
    fleet.claim()
    assert send(ada, "3").status_code == 201


def test_accounts_take_turns_and_a_job_shows_its_place(fleet, ada, stranger):
    a1, a2, a3 = (submit(ada, code) for code in "123")
    assert fleet.claim("first")["id"] == a1
    s1, s2 = (submit(stranger, code) for code in "12")

    assert [ada.job(pk)["place"] for pk in (a1, s1, a2, s2, a3)] == [None, 1, 2, 3, 4]
    assert "4th in line" in ada.client.get(f"/jobs/{a3}/").text
    assert fleet.claim("first")["id"] == a1
    assert [fleet.claim(str(n))["id"] for n in range(4)] == [s1, a2, s2, a3]
    assert fleet.claim("last") is None


def test_a_job_cancelled_at_the_last_moment_stores_nothing_and_says_so(fleet, ada, client):
    job_id = submit(ada)
    fleet.claim()
    fleet.hand_in(job_id, mine())
    ada.post(f"jobs/{job_id}/cancel")

    assert (fleet.hand_in(job_id, mine(2)), fleet.finish(job_id)) == (409, 409)
    assert not Submission.objects.exists()
    assert "Nothing of it was stored" in client.get(f"/jobs/{job_id}/").text


def test_a_worker_that_dies_after_handing_in_doubles_nothing(fleet, ada, wait):
    job_id = submit(ada)
    fleet.claim("dead")
    fleet.hand_in(job_id, mine(1), "dead")
    wait(61)

    fleet.work(mine(2), mine(2))
    assert fleet.finish(job_id) == 204

    assert (Submission.objects.count(), entry("my").score) == (1, 2)
    assert not PendingResult.objects.exists()


@pytest.mark.parametrize(
    "other", [{"kernel_id": "nms"}, {"device": {"name": "A100"}}, {"cases": 1}]
)
def test_results_of_anything_but_the_job_fail_it_and_store_nothing(fleet, ada, other):
    job_id = submit(ada)
    fleet.work(mine(1, "library"), mine() | other)

    assert (ada.job(job_id)["state"], Submission.objects.count()) == ("failed", 0)


@pytest.mark.parametrize("role", [TokenRole.OWN, TokenRole.FLEET])
def test_only_a_trusted_token_is_given_code(fleet, ada, caller_as, role):
    job_id, lesser = submit(ada), caller_as("fleet", role)
    offer = {"name": "b", "device": "H100", "kind": "cuda", "kernels": {"saxpy": []}}

    assert lesser.post("workers", **offer, accepts_code=True).status_code == 403
    # The trusted worker is its own account's.
    assert lesser.claim("c", fleet.id) is None
    assert fleet.claim("c")["id"] == job_id
    assert lesser.claim("c", fleet.id) is None


@pytest.mark.parametrize(
    ("role", "trust"), [(TokenRole.FLEET, "self-reported"), (TokenRole.TRUSTED, "verified")]
)
def test_a_named_job_is_verified_only_on_a_trusted_worker(fleet, ada, caller_as, role, trust):
    fleet.caller = caller_as("fleet", role)
    ada.queue(kernel="saxpy")
    fleet.work(mine(1, "library"))

    assert (entry("library").account, entry("library").trust) == ("fleet", trust)


def test_a_token_from_the_page_works_its_own_accounts_jobs_alone(caller, ada):
    logged_in("ada").post(reverse("tokens"), {"name": "page"})
    assert Token.objects.get(name="page").role == TokenRole.OWN
    caller.queue()
    worker = ada.announce()

    assert ada.claim("c", worker) is None
    assert caller.post("jobs", kernel="nms").status_code == 400
    own = ada.queue(stale=True)
    assert ada.post("jobs/claim", worker=worker, claim="c").json()["id"] == own


def test_no_account_takes_another_workers_name_or_keeps_one_from_the_fleet(caller, stranger, ada):
    facts = {"name": "gpu-1/cuda:0", "device": "H100", "kind": "cuda", "kernels": {}}
    assert ada.post("workers", **facts).status_code == 200
    assert caller.post("workers", **facts).status_code == 200

    assert stranger.post("workers", **facts).status_code == 403
    assert ada.post("workers", **facts | {"name": "gpu-2"}).status_code == 200


def test_a_kernel_that_a_worker_has_not_yet_told_of_is_queued_with_a_warning(caller):
    caller.announce()

    answer = caller.post("jobs", kernel="softmax").json()

    assert ([job["device"] for job in answer["jobs"]], len(answer["warnings"])) == (["H100"], 1)


def test_the_page_says_what_is_missing(fleet, ada, client):
    fleet.announce(accepts_code=False, sandbox_fault="bubblewrap is not installed")
    for text in (
        client.get("/submit/?kernel=saxpy").text,
        client.get("/jobs/").text,
        send(ada).text,
    ):
        assert "bubblewrap is not installed" in text

    Worker.objects.all().delete()
    assert "serve --worker --accept-code" in client.get("/submit/").text


def test_the_page_takes_pasted_or_uploaded_code_and_keeps_what_it_refuses(fleet):
    page, address = logged_in("ada"), "/submit/?kernel=saxpy"
    files = [SimpleUploadedFile("a.cu", CODE.encode("utf-16")), SimpleUploadedFile("a.h", b"// h")]

    refused = page.post(address, {"text": "<b>mine</b>", "entry": "mine.txt"})
    assert (refused.status_code, "&lt;b&gt;mine" in refused.text) == (400, True)
    page.post(address, {"text": " ", "entry": "mine.cu", "uploads": files, "check": "on"})
    first = Job.objects.get()
    assert (first.source, first.is_check) == ({"a.cu": CODE, "a.h": "// h"}, True)

    answer = page.post(f"{address}&job={first.pk}", {"text": "x\r\n", "entry": "a.cu"})
    second = Job.objects.latest("pk")
    assert (second.source, second.is_check) == ({"a.cu": "x\n", "a.h": "// h"}, False)
    assert answer.url == f"/jobs/{second.pk}/"


def test_pasted_code_keeps_the_name_it_is_given(fleet):
    text = f"/*\ndef softmax(x):\n*/\n{CODE}"

    logged_in("ada").post("/submit/?kernel=saxpy", {"text": text, "entry": "mine.cu"})

    assert Job.objects.get().source == {"mine.cu": text}


@pytest.mark.parametrize(
    ("upload", "more", "main", "files"),
    [
        ("b.h", {}, "my.py", ["a.h", "b.h", "my.py"]),
        ("helper.py", {}, "my.py", ["a.h", "helper.py", "my.py"]),
        ("my.py", {}, "my.py", ["a.h", "my.py"]),
        ("new.cu", {"main": "new.cu"}, "new.cu", ["a.h", "my.py", "new.cu"]),
        ("new.cu", {"text": ""}, "new.cu", ["a.h", "new.cu"]),
        ("b.h", {"without": "a.h"}, "my.py", ["b.h", "my.py"]),
    ],
)
def test_an_upload_joins_the_other_files(fleet, ada, upload, more, main, files):
    job_id = submit(ada, source={"my.py": "x", "a.h": ""})
    form = {"text": "import helper", "entry": "my.py", "uploads": SimpleUploadedFile(upload, b"y")}

    logged_in("ada").post(f"/submit/?kernel=saxpy&job={job_id}", form | more)

    job = Job.objects.exclude(pk=job_id).get()
    assert (job.entry, list(job.source), job.source[upload]) == (main, files, "y")


def test_an_untouched_starter_gives_way_to_an_upload(fleet):
    starter = starters(find_kernel("softmax"))[0]
    form = {"text": starter.text.replace("\n", "\r\n"), "entry": starter.file_name}

    upload = SimpleUploadedFile("a.cu", CODE.encode())
    logged_in("ada").post("/submit/?kernel=softmax", form | {"uploads": upload})

    assert Job.objects.get().source == {"a.cu": CODE}


def test_an_expired_login_keeps_the_code(fleet, client):
    page = client.post("/submit/?kernel=saxpy", {"text": "precious", "entry": "my.cu"})

    assert (page.status_code, Job.objects.count()) == (400, 0)
    assert ("precious</textarea>" in page.text, "log-in has expired" in page.text) == (True, True)


@pytest.mark.parametrize("device", ["", "Xeon"])
def test_editing_keeps_the_device_only_if_it_was_chosen(fleet, ada, device):
    fleet.announce(name="host/cpu", device="Xeon", kind="cpu")
    job_id = submit(ada, file="my.py", device=device)

    page = logged_in("ada").get(f"/submit/?kernel=saxpy&job={job_id}")

    assert page.context["form"].initial["device"] == device
    assert "my.py" in page.context["command"]


def test_a_cancel_on_a_jobs_page_stays_there(fleet, ada):
    page, address = logged_in("ada"), f"/jobs/{submit(ada)}/"

    assert 'name="stay"' in page.get(address).text
    assert 'name="stay"' not in page.get("/jobs/").text
    assert page.post(f"{address}cancel/", {"stay": ""}).url == address


@pytest.mark.django_db(transaction=True)
def test_an_upgrade_lets_the_tokens_of_workers_accounts_go_on(caller, stranger):
    caller.announce()
    call_command("migrate", "leaderboard", "0009", verbosity=0)
    call_command("migrate", verbosity=0)

    roles = dict(Token.objects.values_list("account__username", "role"))
    assert roles == {"local": TokenRole.FLEET, "stranger": TokenRole.OWN}


def test_a_worker_with_another_folder_gives_no_rank_and_the_code_can_be_sent_again(fleet, ada):
    job_id = submit(ada)
    fleet.work(run("my", small=1, large=1) | {"problem_hash": "another"})
    assert "No rank: the worker's copy of the kernel's folder" in Job.objects.get().summary
    assert submit(ada) != job_id


def test_a_time_that_the_worker_did_not_confirm_is_self_reported(fleet, ada):
    job_id = submit(ada)
    fleet.work(run("my", small=confirmed(1), large=1))

    job = ada.job(job_id)
    assert job["doubt"] == "the worker's own clock confirmed no time on large"
    assert (job["verified"], entry("my").trust) == (False, "self-reported")


def test_the_job_names_the_cases_with_the_workers_time(fleet, ada, client):
    job_id = submit(ada)
    fleet.work(run("my", small=confirmed(1), large=confirmed(2, timed_by_worker=1)))

    job = ada.job(job_id)
    assert [(c["worker_time_s"], c["timed_by_worker"]) for c in job["cases"]] == [
        (1, False),
        (2, True),
    ]
    assert job["summary"].endswith("in place of the code's own on large. Verified.")
    assert html.unescape(client.get(f"/jobs/{job_id}/").text).count(">worker's time<") == 1


def test_the_jobs_speed_up_compares_times_by_the_same_clock(fleet, ada):
    job_id, slower = submit(ada), metrics(time_s=4, worker_time_s=12)
    mine = run("my", small=confirmed(1), large=confirmed(3, timed_by_worker=1))
    fleet.work(mine, run("library", small=slower, large=slower))

    job = ada.job(job_id)
    assert [case["baseline_time_s"] for case in job["cases"]] == [4, 12]
    assert job["speedup"] == pytest.approx(4)


def test_a_faulty_clock_is_told_beforehand_and_costs_only_the_mark(fleet, ada, client):
    fault = "its clock is too coarse"
    fleet.announce(clock_fault=fault)
    for address in ("/submit/?kernel=saxpy", "/jobs/", "/api/v1/workers/"):
        assert fault in client.get(address).text
    queued = send(ada).json()
    assert queued["warnings"] == [f"Its times will be self-reported, and not verified: {fault}."]

    job_id = fleet.work(run("my", small=1, large=1), run("library", small=2, large=2), doubt=fault)

    assert (entry("my").trust, entry("library").trust) == ("self-reported", "verified")
    assert (ada.job(job_id)["speedup"], submit(ada)) == (2, job_id)
    fleet.announce()
    assert "self-reported" not in client.get("/submit/?kernel=saxpy").text
    assert submit(ada) != job_id


def test_the_latest_code_that_passed_holds_the_entry(fleet, ada, client):
    first = submit(ada)
    fleet.work(mine(4))
    submit(ada, "wrong")
    failed = ada.job(fleet.work(wrong()))

    assert failed["summary"].endswith("The board keeps the latest code of this name that passed.")
    for _ in range(2):
        [shown] = client.get("/api/v1/leaderboard/?kernel=saxpy").json()["entries"]
        assert (shown["rank"], shown["score"], shown["newer_submission"]) == (1, 4, None)
        assert [shown["failed_submission"]] == failed["submission_ids"]
        call_command("rebuild")
    assert "later try failed" in client.get("/leaderboard/?kernel=saxpy").text
    assert "later try</a> failed" in client.get("/implementation/?kernel=saxpy&name=my").text

    assert submit(ada) != first
    fleet.work(mine(4, day=3))
    assert (entry("my").rank, entry("my").failed_submission_id) == (1, None)


def test_code_that_fails_on_a_second_run_gives_the_entry_back(fleet, ada):
    for code, preset, result in [
        ("a", "smoke", run("my", 1, "a", small=confirmed(4))),
        ("b", "smoke", run("my", 2, "b", small=confirmed(1))),
        ("b", "", wrong("b", 3)),
    ]:
        submit(ada, code, preset=preset)
        fleet.work(result)

    assert entry("my", preset="smoke").score == 4


def test_going_back_to_earlier_code_that_still_waits_is_a_new_job(fleet, ada):
    jobs = [submit(ada, code) for code in "abaa"]

    assert jobs[0] < jobs[1] < jobs[2] == jobs[3]


def test_a_rank_on_a_preset_says_so_on_the_job_and_the_entry(fleet, ada, client, upload):
    upload("bob", device=H100, **mine(8, "whole"))
    job_id = submit(ada, preset="smoke")
    fleet.work(run("my", small=confirmed(1)))

    assert "Rank 1 of 2 on smoke at" in ada.job(job_id)["summary"]
    assert answer_of(client.get("/implementation/?kernel=saxpy&name=my").text) == (
        "Rank 1 of 2 on H100 at 1.00 s, winning 1 of 1 case of the preset smoke. It is verified."
    )
    for page in ("problem", "leaderboard"):
        assert 'href="/submit/?kernel=saxpy">Submit' in client.get(f"/{page}/?kernel=saxpy").text


def test_every_submitted_file_is_published_whatever_the_document_lists(fleet, ada, client):
    odd = "<b>it's #1 "
    files = {"my.cu": CODE, "numeric": "// a lie", odd: "", "tunables.json": "{}"}
    files |= {f"{number}.h": "" for number in range(96)}
    for day, source in [(1, files | {"numeric": "// honest"}), (2, files)]:
        submit(ada, source=source, entry="my.cu", preset="smoke")
        result = run("my", day, f"v{day}", small=confirmed(1))
        result["implementation"]["source"] = {"my.cu": CODE}
        job = ada.job(fleet.work(result))
    [run_id], address = job["submission_ids"], "/implementation/?kernel=saxpy&name=my"

    assert job["files"] == sorted(files)
    assert client.get(f"/api/v1/submissions/{run_id}/").json()["source"] == files
    for page in (address, f"/jobs/{job['id']}/", f"/submissions/{run_id}/"):
        text = client.get(page).text
        assert [name for name in files if f">{html.escape(name)}" not in text] == []
        assert odd not in text
    for page in (
        f"{address}&against={run_id - 1}",
        f"/compare/?base={run_id - 1}&new={run_id}&show=source",
    ):
        assert re.findall(r'line added"[^>]*>(.*)', client.get(page).text) == ["// a lie"]
    *fetches, last = map(shlex.split, client.get(address).context["command"].split(" &&\n"))
    assert {fetch[-2].partition("/")[2] for fetch in fetches} == set(files)
    assert [client.get(f[-1]).text for f in fetches[-4:]] == ["", CODE, "// a lie", "{}"]
    assert last[5:] == [
        *(f"run-{run_id}/my.cu", "--device", "cuda"),
        *("--preset", "smoke", "--no-upload"),
    ]


def test_a_withdrawn_runs_job_has_no_rank_and_shows_others_no_code(fleet, ada, client):
    job_id = submit(ada)
    fleet.work(mine(), mine(2, "library", "v2"))
    own, baseline = ada.job(job_id)["submission_ids"]
    moderation.withdraw(Submission.objects.get(pk=baseline), account_named("fleet"))
    assert ada.job(job_id)["rank"] == 1

    moderation.withdraw(Submission.objects.get(pk=own), account_named("ada"))

    job = ada.job(job_id)
    assert (job["rank"], job["summary"]) == (None, "No rank any more: its run was withdrawn.")
    assert "my.cu" not in client.get(f"/jobs/{job_id}/").text


def test_an_admin_cancels_anothers_check_without_seeing_its_page(fleet, ada, caller_as):
    first, second = submit(ada, "1", check=True), submit(ada, "2", check=True)
    admin = account_named("root")
    admin.is_superuser = True
    admin.save()
    page = logged_in("root")

    assert f"Cancel job {first}" in page.get("/jobs/").text
    assert page.get(f"/jobs/{first}/").status_code == 404
    assert caller_as("bob").post(f"jobs/{first}/cancel").status_code == 404
    page.post(f"/jobs/{first}/cancel/")
    caller_as("root").post(f"jobs/{second}/cancel")
    assert [ada.job(pk)["summary"] for pk in (first, second)] == ["Cancelled by root."] * 2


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


@pytest.mark.django_db(transaction=True)
def test_an_upgrade_makes_submitted_code_self_reported_and_publishes_it(fleet, ada, upload):
    ada.queue(kernel="saxpy")
    fleet.work(mine(3, "named"))
    submit(ada, name="orphan")
    Job.objects.filter(pk=fleet.work(mine(5, "orphan"))).delete()
    job_id = submit(ada, source={"my.cu": CODE, "numeric": "lie"})
    fleet.work(mine(1), mine(2, "library", "v2"))
    submit(ada, "wrong")
    fleet.work(wrong())
    with pytest.MonkeyPatch.context() as released:
        released.setattr("leaderboard.ingest.result_rows._LEAST_SHARE_OF_FLOOR", 0)
        liar = metrics(time_s=1e-9, floor_s=170e-9)
        upload("eve", device=H100, **run("liar", small=liar, large=liar))
    assert entry("liar").rank == 1
    call_command("migrate", "leaderboard", "0014", verbosity=0)

    call_command("migrate", verbosity=0)

    assert set(ranks(verified_only=True)) == {"library", "named"}
    for derive in (sync_catalogue, lambda: call_command("rebuild")):
        derive()
        assert ranks() == {"my": 1, "library": 2, "named": 3, "orphan": 4, "liar": None}
        assert ranks(verified_only=True) == {"library": 1, "named": 2}
    job = ada.job(job_id)
    assert (job["verified"], "before workers confirmed" in job["doubt"]) == (False, True)
    assert job["summary"].endswith(f"baseline. Not verified: {job['doubt']}.")
    own = Submission.objects.get(pk=job["submission_ids"][0])
    assert own.document.read().implementation.source == {"my.cu": CODE, "numeric": "lie"}
    assert not Submission.objects.filter(is_outdated=True).exists()
