import pytest

from leaderboard.moderation import withdraw
from tests.leaderboard.boards import FAILED, run, write_kernel

pytestmark = pytest.mark.django_db


def get(client, route, **query):
    answer = client.get(f"/api/v1/{route}/", query)
    assert answer.status_code == 200, answer.content
    return answer.json()


def test_the_leaderboard_lists_the_ranked_and_then_the_unranked(client, upload):
    place = {"kernel_id": "blas/l1", "device": {"name": "A & B/2"}}
    upload(**run("wrong", a=1, b=FAILED), **place)
    upload(**run("slow", a=2, b=8), **place)
    board = get(client, "leaderboard", kernel="blas/l1", device="A & B/2")
    shown = [(e["rank"], e["implementation"], e["score"]) for e in board["entries"]]
    assert shown == [(1, "slow", pytest.approx(4)), (None, "wrong", None)]
    assert client.get(board["url"]).status_code == 200
    on_a = get(client, "leaderboard", kernel="blas/l1", case="a")
    assert (on_a["cases"], on_a["entries"][0]["score"]) == (["a"], 2)


def test_history_has_each_entrys_runs_in_the_order_they_ran(client, upload, account):
    for day, outcome in ((3, 3), (1, 1), (2, FAILED)):
        upload(**run("k", day, x=outcome))
    upload(**run("k", 4, x=4), commit={"branch": "try"})
    withdraw(upload(**run("k", 5, x=5)), account)
    query = {"kernel": "saxpy", "case": "x", "device": "sm_90"}
    [series] = get(client, "history", **query)["series"]
    assert [point["status"] for point in series["points"]] == ["passed", "failed", "passed"]
    [series] = get(client, "history", **query, branch="try", limit=2)["series"]
    assert [point["time_s"] for point in series["points"]] == [3, 4]


def test_history_reaches_past_newer_runs_that_lack_the_case(client, upload):
    upload(**run("k", 1, rare=7, usual=1))
    for day in (2, 3, 4):
        upload(**run("k", day, usual=1))
    [series] = get(client, "history", kernel="saxpy", case="rare", limit=1)["series"]
    assert [point["time_s"] for point in series["points"]] == [7]


def test_submissions_are_paged_and_filtered(client, upload):
    ids = [upload(**run("k", day, x=1)).pk for day in (1, 2, 3)]
    upload(kernel_id="other", arch="sm_80")
    first = get(client, "submissions", kernel="saxpy", limit=2)
    second = client.get(first["next"]).json()
    assert [row["id"] for row in first["results"] + second["results"]] == ids[::-1]
    assert second["next"] is None
    assert len(get(client, "submissions", device="sm_80")["results"]) == 1
    assert get(client, "submissions", device="unknown")["results"] == []


def test_a_withdrawn_submission_is_hidden_from_all_but_its_owner(client, api, upload, account):
    stored = upload()
    withdraw(stored, account)
    document = f"/api/v1/submissions/{stored.pk}/document/"
    assert (client.get(document).status_code, api.get(document).status_code) == (404, 200)
    assert get(client, "submissions")["results"] == []


def test_the_catalogue_has_case_definitions_and_external_kernels(client, upload, kernel_root):
    write_kernel(kernel_root, a=1000)
    upload(kernel_id="team/own", device={"name": "H100", "peak_bytes_per_s": 3e12})
    kernels = {kernel["id"]: kernel for kernel in get(client, "kernels")["results"]}
    assert kernels["saxpy"]["cases"][0]["inputs"]["x"]["shape"] == [1000]
    assert (kernels["nms"]["defined"], kernels["team/own"]["defined"]) == (True, False)
    assert get(client, "kernels/team/own") == kernels["team/own"]
    [device] = get(client, "devices")["results"]
    assert (device["name"], device["peak_bytes_per_s"]) == ("H100", 3e12)


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("leaderboard/", 400, "required"),
        ("leaderboard/?kernel=none", 404, 'no kernel "none"'),
        ("leaderboard/?kernel=saxpy&device=H100", 404, "only on sm_90"),
        ("leaderboard/?kernel=saxpy&timing=x", 404, "only by unspecified"),
        ("leaderboard/?kernel=saxpy&case=z", 400, 'no case matches "z"'),
        ("leaderboard/?kernel=a%00", 400, "NUL"),
        ("history/?kernel=saxpy&case=z", 404, 'no case "z"'),
        ("submissions/?limit=0", 400, "greater than"),
        (f"submissions/{10**30}/", 404, "no submission"),
        ("nowhere/", 404, "no such route"),
    ],
)
def test_errors_are_json_that_names_the_cause(client, upload, address, status, words):
    upload()
    answer = client.get(f"/api/v1/{address}", headers={"Accept": "text/html"})
    assert answer.status_code == status
    assert words in answer.json()["errors"][0]["message"]


def test_the_openapi_schema_is_valid_and_holds_the_documents_own(client):
    from django.core.management import call_command

    call_command("spectacular", validate=True, fail_on_warn=True, file="/dev/null")
    document = get(client, "schema")["components"]["schemas"]["Document"]
    assert "kernel_id" in document["required"]
