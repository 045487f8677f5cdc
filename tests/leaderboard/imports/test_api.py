import json
import re
import struct

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from leaderboard.models import Kernel, Submission
from tests.payloads import payload
from tests.zoo.importers.reading import FILES, file_text, gbench
from tests.zoo.importers.test_nvbench_json import with_side_file
from zoo.text import MAX_INPUT_BYTES

ROUTE = "/api/v1/imports/"


def post(client, content, content_type="application/x-www-form-urlencoded", **query):
    """The default type is the one that curl sends with --data-binary."""
    body = json.dumps(content) if isinstance(content, dict) else content
    return client.post(ROUTE, body, content_type, query_params=query)


def board(client, kernel):
    answer = client.get("/api/v1/leaderboard/", {"kernel": kernel, "device": "unknown"}).json()
    return [(entry["rank"], entry["implementation"]) for entry in answer["entries"]]


@pytest.mark.parametrize("path", sorted(FILES.iterdir()), ids=lambda path: path.name)
def test_each_format_is_stored_once_whether_raw_or_multipart(api, path):
    raw = post(api, path.read_bytes(), name=path.name)
    multipart = api.post(ROUTE, {"file": SimpleUploadedFile(path.name, path.read_bytes())})

    assert (raw.status_code, multipart.status_code) == (201, 200)
    ids = [[s["id"] for s in answer.json()["submissions"]] for answer in (raw, multipart)]
    assert ids[0] == ids[1] == sorted(Submission.objects.values_list("pk", flat=True))


@pytest.mark.parametrize("answers", [0, 2])
def test_a_child_process_that_dies_stores_nothing(api, monkeypatch, answers):
    dying = (
        "import os, zoo.importers.converting as c\n"
        f"send, turns = c._send, iter(range({answers}, -1, -1))\n"
        "c._send = lambda answer: send(answer) if next(turns) else os.kill(os.getpid(), 9)\n"
        "c.answer_parent()"
    )
    monkeypatch.setattr("zoo.importers.converting._CHILD", dying)

    answer = post(api, "N,A (ms),B (ms)\n8,1.5,2.5\n")

    assert "more than the server could read" in answer.json()["errors"][0]["message"]
    assert not Submission.objects.exists()


def test_the_answer_says_what_was_recognised_and_where_it_is(api):
    answer = post(api, gbench(), kernel="a/b", implementation="v1", ran_at="2026-01-05T10:00Z")

    stored = Submission.objects.get()
    assert stored.ran_at.hour == 10
    assert answer.json() == {
        "format": "gbench-json",
        "warnings": [],
        "submissions": [
            {
                "id": stored.pk,
                "url": f"http://testserver/submissions/{stored.pk}/",
                "warnings": [],
                "created": True,
                "kernel": "a/b",
                "implementation": "v1",
                "device": "unknown",
            }
        ],
    }


def test_series_rank_by_their_rate_once_the_unit_is_named(api):
    table = "N,Slow,Fast\n8.0,1.5,4.5\n16.0,2.5,5.5\n"

    assert "pass --metric" in post(api, table, kernel="k").json()["warnings"][0]
    api.post(ROUTE, {"file": SimpleUploadedFile("k.csv", table.encode()), "metric": "TFLOPS"})

    assert board(api, "k") == [(1, "Fast"), (2, "Slow")]


def test_a_time_of_zero_wins_nothing(api):
    post(api, gbench({"real_time": 5}), kernel="k", implementation="real")
    post(api, gbench({"real_time": 0}), kernel="k", implementation="zero")

    assert board(api, "k") == [(1, "real"), (None, "zero")]


def test_a_file_whose_last_run_is_refused_stores_nothing(api):
    emulated = payload(kernel_id="other", device={"name": "e", "kind": "emulated"})

    answer = post(api, f"{json.dumps(payload())}\n{json.dumps(emulated)}")

    assert [error["path"] for error in answer.json()["errors"]] == ["run 2: device.kind"]
    assert not Submission.objects.exists()
    assert not Kernel.objects.filter(name__in=["saxpy", "other"]).exists()


@pytest.mark.parametrize(
    ("content", "options", "path"),
    [
        ("", {}, ""),
        (gbench({"real_time": "x"}), {}, "benchmarks[0].real_time"),
        (gbench(), {"kernel": "../x"}, "kernel"),
        (gbench(), {"ran-at": "2026-01-01"}, "ran-at"),
        ("x", {"content_type": "multipart/form-data"}, ""),
        ("x", {"content_type": "multipart/form-data; boundary=b"}, "file"),
    ],
)
def test_bad_input_gets_a_400_with_its_path(api, content, options, path):
    answer = post(api, content, **options)

    assert (answer.status_code, [e["path"] for e in answer.json()["errors"]]) == (400, [path])


def test_it_needs_a_token_and_keeps_to_the_limits_on_uploads(api, visitor, settings):
    settings.ZOO_UPLOADS_PER_MINUTE = 1

    assert post(visitor, file_text("tvm.csv")).status_code == 401
    assert post(api, b" " * (MAX_INPUT_BYTES + 1)).status_code == 413
    assert post(api, file_text("tvm.csv")).status_code == 429


def test_the_server_opens_no_side_file(api, tmp_path):
    (tmp_path / "0.bin").write_bytes(struct.pack("<3f", 0.25, 0.5, 0.75))

    answer = post(api, with_side_file(str(tmp_path / "0.bin")), name=str(tmp_path / "run.json"))

    document = api.get(f"/api/v1/submissions/{answer.json()['submissions'][0]['id']}/document/")
    assert "samples" not in document.json()["cases"][0]


def test_the_route_is_in_the_schema(client, db):
    operation = client.get("/api/v1/schema/").json()["paths"][ROUTE]["post"]

    assert {"kernel", "metric", "ran_at"} <= {each["name"] for each in operation["parameters"]}


def test_a_table_is_read_and_split_as_the_parameters_say(api):
    text = "op,who,N,elapsed\ngelu,slow,8,9.5\ngelu,quick,8,2.5\n"
    query = {"kernel_from": "op", "implementation_from": "who"}

    refused = post(api, text, **query)
    answer = post(api, text, columns="time=elapsed:us", **query).json()

    assert "--columns time=elapsed:ms" in refused.json()["errors"][0]["message"]
    assert [column["role"] for column in answer["columns"]] == [
        "kernel",
        "implementation",
        "axis",
        "time in us",
    ]
    assert board(api, "gelu") == [(1, "quick"), (2, "slow")]
    assert "one history" in post(api, gbench(), name="monday.json").json()["hints"][0]


@pytest.mark.parametrize("stem", ["softmax", "results"])
def test_a_file_named_as_an_unrelated_kernel_is_told_a_name_that_ranks(api, client_of, stem):
    def send(client, query, axis):
        table = f"impl,{axis},time_ms\nmine,8,1.5\n"
        answer = client.post(f"/api/v1/imports/?{query}", table, "text/csv")
        return " ".join(answer.json()["submissions"][0]["warnings"])

    send(client_of("bob"), "name=results.csv", "M")
    told = send(api, f"name={stem}.csv", "N")

    name = re.search(r"`--kernel (\S+)`", told)[1]
    assert ("Promote" in told) == (stem == "results")
    assert send(api, f"name={stem}.csv&kernel={name}", "N") == ""
    assert api.get(f"/api/v1/leaderboard/?kernel={name}").json()["entries"][0]["rank"] == 1
