import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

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
