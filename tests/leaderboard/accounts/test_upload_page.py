import json
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models import F

from leaderboard.accounts.models import BrowserUploads
from leaderboard.models import Submission
from tests.payloads import case_payload, payload
from tests.zoo.importers.reading import file_text
from zoo.text import MAX_INPUT_BYTES


def send(client, text, name="run.txt", **flags):
    return client.post("/upload/", {"file": SimpleUploadedFile(name, text.encode()), **flags})


def test_uploading_needs_a_login(client, db):
    assert send(client, file_text("tvm.csv")).url == "/login/?next=/upload/"
    assert not Submission.objects.exists()


def test_a_file_is_stored_once_under_the_account_with_its_flags(visitor, member):
    first = send(visitor, file_text("tvm.csv"), "add.csv", device="Example DSP", commit="abc")
    again = send(visitor, file_text("tvm.csv"), "add.csv", device="Example DSP", commit="abc")

    stored = Submission.objects.get()
    assert first.url == again.url == f"/submissions/{stored.pk}/"
    assert (stored.account, stored.kernel.name) == (member, "add")
    assert (stored.device.name, stored.commit_id) == ("Example DSP", "abc")


def test_a_file_of_several_submissions_lists_them_with_its_warnings(visitor):
    text = send(visitor, "N,<i>A</i>,B\n8,1.5,2.5\n").text

    assert "holds 2 submissions" in text
    assert "&lt;i&gt;A" in text
    assert "fill in the field Metric with" in text


@pytest.mark.parametrize(
    ("text", "flags", "field", "message"),
    [
        ("", {}, "file", "The file is empty"),
        ("# Benchmark Results", {}, "file", "The file is nvbench's Markdown"),
        (json.dumps(payload(cases=[case_payload(accept=1)])), {}, "file", "cases[0].accept"),
        (json.dumps(payload()), {"kernel": "a b"}, "kernel", "is not a kernel id"),
        (json.dumps(payload()), {"ran_at": "monday"}, "ran_at", "is not a time"),
    ],
)
def test_a_fault_stands_beside_its_field(visitor, text, flags, field, message):
    errors = send(visitor, text, **flags).context["form"].errors

    assert list(errors) == [field]
    assert message in errors[field][0]
    assert not Submission.objects.exists()


def test_a_file_past_the_limit_is_refused(visitor):
    assert "larger than the limit of 32 MiB" in send(visitor, " " * (MAX_INPUT_BYTES + 1)).text


@pytest.mark.parametrize("path", ["/upload/", "/login/"])
def test_a_form_that_is_declared_too_large_is_refused_unread(client, path):
    # The body is one byte long, so reading what is declared would fail.
    answer = client.post(path, b"-", "multipart/form-data; boundary=b", CONTENT_LENGTH="9" * 12)

    assert answer.status_code == 413
    assert "larger than the limit of 32 MiB" in answer.text


def test_an_account_may_upload_so_often_a_minute(visitor, settings, django_user_model):
    settings.ZOO_UPLOADS_PER_MINUTE = 2
    answers = [send(visitor, json.dumps(payload(runner_id=name))) for name in "abc"]

    assert [answer.status_code for answer in answers] == [302, 302, 429]
    assert f"Try again in {answers[2]['Retry-After']} s" in answers[2].text
    assert Submission.objects.count() == 2

    BrowserUploads.objects.update(minute_started_at=F("minute_started_at") - timedelta(minutes=1))
    assert send(visitor, json.dumps(payload(runner_id="c"))).status_code == 302
    settings.ZOO_UPLOADS_PER_MINUTE = 1
    visitor.force_login(django_user_model.objects.create_user("other"))
    assert send(visitor, json.dumps(payload())).status_code == 302
