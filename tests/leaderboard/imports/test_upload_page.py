import json
import re
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models import F

from leaderboard.models import RateWindow, Submission
from tests.payloads import case_payload, payload
from tests.zoo.importers.reading import file_text
from zoo.text import MAX_INPUT_BYTES


def send(client, text, name="run.txt", **flags):
    return client.post("/upload/", {"file": SimpleUploadedFile(name, text.encode()), **flags})


def press(client, page, **fields):
    """Send a page's form again, with its hidden fields and no file."""
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))
    return client.post("/upload/", hidden | fields)


def confirm(client, text, name="run.txt", **flags):
    return press(client, send(client, text, name, **flags), **flags)


def test_uploading_needs_a_login(client, db):
    assert send(client, file_text("tvm.csv")).url == "/login/?next=/upload/"
    assert not Submission.objects.exists()


def test_a_file_is_stored_once_under_the_account_with_its_flags(visitor, member):
    first = confirm(visitor, file_text("tvm.csv"), "add.csv", device="Example DSP", commit="abc")
    again = confirm(visitor, file_text("tvm.csv"), "add.csv", device="Example DSP", commit="abc")

    stored = Submission.objects.get()
    assert first.url == again.url == f"/submissions/{stored.pk}/"
    assert (stored.account, stored.kernel.name) == (member, "add")
    assert (stored.device.name, stored.commit_id) == ("Example DSP", "abc")


def test_a_file_of_several_submissions_lists_them_with_its_warnings(visitor):
    text = confirm(visitor, "N,<i>A</i>,B\n8.0,1.5,2.5\n").text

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

    RateWindow.objects.update(ends_at=F("ends_at") - timedelta(minutes=1))
    assert send(visitor, json.dumps(payload(runner_id="c"))).status_code == 302
    settings.ZOO_UPLOADS_PER_MINUTE = 1
    visitor.force_login(django_user_model.objects.create_user("other"))
    assert send(visitor, json.dumps(payload())).status_code == 302


def test_a_table_is_stored_only_as_it_was_shown(visitor):
    shown = send(visitor, "kernel,N,<b>x</b>,time_ms\na,8,1,1.5\nb,8,1,2.5\n", "gemm.csv")
    changed = press(visitor, shown, columns="ignore=N")
    again = press(visitor, changed, columns="ignore=N", again="1")

    assert "time in ms" in shown.text
    assert "&lt;b&gt;x" in shown.text
    assert ("ignored" in shown.text, "ignored" in changed.text) == (False, True)
    assert not Submission.objects.exists()
    assert "holds 2 submissions" in press(visitor, again, columns="ignore=N").text
    assert [stored.kernel.name for stored in Submission.objects.all()] == ["gemm", "gemm"]


def test_a_doubt_is_settled_in_a_field_without_choosing_the_file_again(visitor):
    refused = send(visitor, "N,Elapsed time\n8,1.5\n")

    assert "fill in the field Columns with “time=Elapsed time:ms”" in refused.text
    assert "time in us" in press(visitor, refused, columns="time=Elapsed time:us").text


@pytest.mark.parametrize("fields", [{}, {"kept": "é"}, {"kept": "QQ==", "kept_name": ".."}])
def test_a_form_without_a_sound_file_asks_for_one(visitor, fields):
    assert visitor.post("/upload/", fields).context["form"].errors == {"file": ["Choose a file."]}


def test_a_run_that_is_sent_again_on_its_branch_is_told_of_its_ranked_copy(visitor):
    send(visitor, file_text("pytest.json"), branch="main")
    second = visitor.get(send(visitor, file_text("pytest.json"), branch="tuning").url)

    ranked = Submission.objects.get(branch="main")
    assert f"as submission {ranked.pk}, which stays ranked until you withdraw it" in second.text


@pytest.mark.parametrize("name", ["triton.csv", "table.csv", "nsys.csv"])
def test_every_table_is_previewed_and_reading_it_again_stores_nothing(visitor, name):
    again = press(visitor, send(visitor, file_text(name)), again="1")

    assert "Nothing is stored yet" in again.text
    assert not Submission.objects.exists()
    press(visitor, again)
    assert Submission.objects.exists()


@pytest.mark.parametrize(
    "change",
    [
        {"commit": "abc"},
        {"file": "N,time_ms\n8,9.5\n"},
        {"file": json.dumps(payload())},
        {"file": json.dumps(payload()), "again": "1"},
    ],
)
def test_what_differs_from_the_preview_is_shown_and_not_stored(visitor, change):
    shown = send(visitor, "N,time_ms\n8,1.5\n")
    if "file" in change:
        change = change | {"file": SimpleUploadedFile("run.txt", change["file"].encode())}

    answer = press(visitor, shown, **change)

    assert ("has changed since the last preview" in answer.text) == ("again" not in change)
    assert not Submission.objects.exists()


@pytest.mark.parametrize("stem", ["softmax", "results"])
def test_a_file_named_as_an_unrelated_kernel_is_offered_a_name(visitor, member, client_of, stem):
    address = "/api/v1/imports/?name=results.csv"
    client_of("other").post(address, "impl,M,time_ms\nold,4,1.5\n", "text/csv")
    table = "impl,N,time_ms\nmine,8,1.5\n"
    name = f"{stem}-{member.username}"

    shown = send(visitor, table, f"{stem}.csv")
    renamed = press(visitor, shown, rename=name)
    assert f'name="rename" value="{name}"' in shown.text
    assert "no rank" not in renamed.text
    assert not Submission.objects.filter(account=member).exists()

    press(visitor, renamed, kernel=name)
    [entry] = visitor.get(f"/api/v1/leaderboard/?kernel={name}").json()["entries"]
    assert entry["rank"] == 1
    assert f'value="{name}"' in send(visitor, table.replace("1.5", "1.4"), f"{stem}.csv").text
