"""The Submit page."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from leaderboard.jobs.models import Job, Worker
from tests.leaderboard.jobs.authors import CODE, logged_in, send, submit
from zoo.catalog import find_kernel
from zoo.problems.starters import starters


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
