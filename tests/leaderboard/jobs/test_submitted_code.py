"""Submitted code on the server. The worker here is the test itself, over the real routes."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.test import Client
from django.urls import reverse

from leaderboard import moderation
from leaderboard.jobs.models import Job, PendingResult, Worker
from leaderboard.models import Submission, Token
from leaderboard.models.tokens import TokenRole, account_named
from tests.leaderboard.boards import FAILED, SKIPPED, entry, ranks, run, write_kernel
from tests.payloads import payload
from zoo.fleet import queue_of

CODE = "void solution() {}\n"
H100 = {"name": "H100", "kind": "cuda"}


class Fleet:
    """A trusted worker that takes code."""

    def __init__(self, caller):
        self.caller = caller
        self.id = self.announce()

    def announce(self, **facts):
        offer = {"kernels": {"saxpy": ["library"]}, "accepts_code": True}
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


def mine(time_s=1, name="my", version="v1", day=1):
    return run(name, day, version, small=time_s, large=time_s)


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
            f"/submit/?kernel=saxpy&job={job_id}",
        ):
            assert other.get(address).status_code == 404
        for address in ("/jobs/", "/api/v1/jobs/", "/jobs/?export=csv&table=ended"):
            assert "hush" not in other.get(address).text
    assert "hush" in logged_in("ada").get(f"/jobs/{job_id}/").text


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
    first, _ = submit(ada, "1"), submit(ada, "2")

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
    "wrong", [{"kernel_id": "nms"}, {"device": {"name": "A100"}}, {"cases": 1}]
)
def test_results_of_anything_but_the_job_fail_it_and_store_nothing(fleet, ada, wrong):
    job_id = submit(ada)
    fleet.work(mine(1, "library"), mine() | wrong)

    assert (ada.job(job_id)["state"], Submission.objects.count()) == ("failed", 0)


@pytest.mark.parametrize("role", [TokenRole.OWN, TokenRole.FLEET])
def test_only_a_trusted_token_is_given_code(fleet, ada, caller_as, role):
    job_id, lesser = submit(ada), caller_as("fleet", role)
    offer = {"name": "b", "device": "H100", "kind": "cuda", "kernels": {"saxpy": []}}

    assert lesser.post("workers", **offer, accepts_code=True).status_code == 403
    # The trusted worker is its own account's.
    assert lesser.post(f"jobs/{job_id}/claim", worker=fleet.id, claim="c").status_code == 409
    assert lesser.post("jobs/claim", worker=fleet.id, claim="c").status_code == 204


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
    theirs, worker = caller.queue(), ada.announce()

    assert ada.post(f"jobs/{theirs}/claim", worker=worker, claim="c").status_code == 409
    assert caller.post("jobs", kernel="nms").status_code == 400
    own = ada.queue(stale=True)
    assert ada.post("jobs/claim", worker=worker, claim="c").json()["id"] == own


def test_no_account_takes_another_workers_name_or_keeps_one_from_the_fleet(caller, stranger, ada):
    facts = {"name": "gpu-1/cuda:0", "device": "H100", "kind": "cuda", "kernels": {}}
    assert ada.post("workers", **facts).status_code == 200
    assert caller.post("workers", **facts).status_code == 200

    assert stranger.post("workers", **facts).status_code == 403
    assert ada.post("workers", **facts | {"name": "gpu-2"}).status_code == 200


def test_a_job_cannot_be_finished_with_others_submissions(caller, upload):
    def finish(job_id, *ids):
        ending = {"claim": "first", "ending": "done", "submission_ids": ids}
        return caller.post(f"jobs/{job_id}/finish", **ending).status_code

    earlier = upload(kernel_id="nms", **run("a")).pk
    first, second = caller.start(), caller.start(stale=True)
    own, theirs = (upload(by, kernel_id="nms", **run("b")).pk for by in ("local", "bob"))
    other_kernel = upload(**run("c")).pk

    assert [finish(first, pk) for pk in (earlier, theirs, other_kernel)] == [400] * 3
    assert (finish(first, own), finish(first, own), finish(second, own)) == (204, 204, 400)


def test_a_worker_that_uploads_by_itself_after_a_cancel_is_told_of(caller, upload):
    job_id = caller.start()
    caller.post(f"jobs/{job_id}/cancel")
    ids = [upload(kernel_id="nms", **run("a")).pk]

    caller.post(f"jobs/{job_id}/finish", claim="first", ending="done", submission_ids=ids)

    job = caller.job(job_id)
    assert (job["state"], job["submission_ids"]) == ("cancelled", ids)
    assert job["summary"].endswith("had uploaded the results by then.")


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
    page.post(address, {"text": "ignored", "entry": "mine.cu", "uploads": files, "check": "on"})
    first = Job.objects.get()
    assert (first.source, first.is_check) == ({"a.cu": CODE, "a.h": "// h"}, True)

    answer = page.post(f"{address}&job={first.pk}", {"text": "x\r\n", "entry": "a.cu"})
    second = Job.objects.latest("pk")
    assert (second.source, second.is_check) == ({"a.cu": "x\n", "a.h": "// h"}, False)
    assert answer.url == f"/jobs/{second.pk}/"


KERNEL = "__global__ void k() {}\n"


@pytest.mark.parametrize(
    ("given", "text", "taken"),
    [
        ("mine.cpp", KERNEL + CODE, "mine.cu"),
        ("mine.cpp", f"// no __global__ here\n{CODE}", "mine.cpp"),
        ("mine.cc", f"#ifdef __CUDACC__\n{KERNEL}#endif\n{CODE}", "mine.cc"),
        ("mine.cpp", f"import std;\n{CODE}", "mine.cpp"),
        ("mine.cu", f'import cupy\r\nsource = """{KERNEL}{CODE}"""', "mine.py"),
        ("mine.cu", CODE, "mine.cu"),
        ("mine.py", CODE, "mine.cpp"),
        ("mine.py", "def prepare(:", "mine.py"),
    ],
)
def test_pasted_code_is_run_in_its_own_language(fleet, given, text, taken):
    fleet.announce(name="host/cpu", device="Xeon", kind="cpu")

    logged_in("ada").post("/submit/?kernel=saxpy", {"text": text, "entry": given})

    assert list(Job.objects.get().source) == [taken]


@pytest.mark.parametrize(
    ("text", "upload", "files"),
    [
        ("import torch", "b.h", ["a.h", "b.h", "my.py"]),
        ("from . import helper", "helper.py", ["a.h", "helper.py", "my.py"]),
        ("open('k.cu')", "k.cu", ["a.h", "k.cu", "my.py"]),
        ("import torch", "my.py", ["a.h", "my.py"]),
        ("import torch", "torch.py", ["torch.py"]),
    ],
)
def test_a_forgotten_file_can_be_uploaded_beside_the_code(fleet, ada, text, upload, files):
    job_id = submit(ada, source={"my.py": "x", "a.h": ""})
    form = {"text": text, "entry": "my.py", "uploads": SimpleUploadedFile(upload, b"y")}

    logged_in("ada").post(f"/submit/?kernel=saxpy&job={job_id}", form)

    source = Job.objects.exclude(pk=job_id).get().source
    assert (list(source), source[upload]) == (files, "y")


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


def test_a_worker_tells_of_its_clock(fleet, client):
    for fault in ("its clock is too coarse", ""):
        fleet.announce(clock_fault=fault)
        assert client.get("/api/v1/workers/").json()["results"][0]["clock_fault"] == fault
