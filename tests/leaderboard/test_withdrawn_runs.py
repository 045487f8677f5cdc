"""A withdrawn run is as if it had never been uploaded, except that the kernel keeps its owner."""

import json
import random

import pytest
from django.db import transaction

from leaderboard import moderation
from leaderboard.models import Board, Device, Kernel, Submission
from leaderboard.rankings.ranking import rank
from tests.leaderboard.boards import FAILED, SKIPPED, entry, metrics, ranking, ranks, run
from tests.leaderboard.pages.reading import get

pytestmark = pytest.mark.django_db
LISTS = (
    *("/", "/submissions/", "/alerts/", "/compare/"),
    *("/api/v1/kernels/", "/api/v1/devices/", "/api/v1/submissions/"),
)


def test_a_table_with_the_wrong_unit_can_be_imported_again(client_of):
    def send(name, unit):
        address = f"/api/v1/imports/?name=saxpy.csv&metric={unit}"
        answer = client_of(name).post(address, "N,Triton,Torch\n1024,2.5,4.25\n", "text/csv")
        return [each["id"] for each in answer.json()["submissions"]]

    for pk in send("alice", "GB/s"):
        assert client_of("alice").post(f"/api/v1/submissions/{pk}/withdraw/").status_code == 200
    send("bob", "ms")
    assert (ranks(), entry("Triton").score) == ({"Triton": 1, "Torch": 2}, 0.0025)
    assert Kernel.objects.find("saxpy").owner.username == "bob"


def test_runs_that_came_after_the_mistake_rank_once_it_is_withdrawn(upload, account):
    mistake = upload(**run("rate", a=metrics(gflops=5)))
    upload(by="bob", **run("time", a=2, b=8))
    moderation.withdraw(mistake, account)
    assert (entry("time").score, ranking().board.kernel.owner) == (pytest.approx(4), account)
    moderation.reinstate(mistake)
    assert (ranks(), ranking().board.kernel.owner) == ({"rate": 1, "time": None}, account)


def test_the_way_out_of_a_wrong_unit_and_its_price_are_told(client_of, post):
    first = post(**run("rate", a=metrics(gflops=5)))["id"]
    assert "had the wrong unit, withdraw it" in post(by="bob", **run("time", a=2))["warnings"][-1]
    own = client_of("local")
    assert "This is the kernel's first run" in get(own, f"/submissions/{first}/")


def test_no_name_of_a_withdrawn_run_stays_public(client, upload, account):
    upload(**run("k", x=1))
    device = {"name": "secret GPU"}
    for kernel in ("saxpy", "secret"):
        own = run("secret", x=1, secret_case=1)
        moderation.withdraw(
            upload(**own, kernel_id=kernel, device=device, timing="secret"), account
        )
    pages = [f"/{page}/?kernel=saxpy" for page in ("leaderboard", "cases", "scaling", "workload")]
    for path in [*LISTS, *pages, "/api/v1/leaderboard/?kernel=saxpy"]:
        assert "secret" not in get(client, path), path
    for path in ("/api/v1/kernels/secret/", "/case/?kernel=saxpy&case=secret_case"):
        get(client, path, 404)
    assert "secret" not in get(client, "/api/v1/leaderboard/?kernel=saxpy&device=other", 404)


def test_the_withdrawn_are_listed_for_their_uploader_and_the_admins(
    client, client_of, admin_client, upload, account
):
    stored = upload(**run("oops", x=1))
    moderation.withdraw(stored, account, "a busy GPU")
    viewers = (client_of("local"), admin_client, client_of("bob"), client)
    for path in ("/submissions/?show=withdrawn", "/api/v1/submissions/?withdrawn=true"):
        seen = ["a busy GPU" in get(viewer, path) for viewer in viewers]
        assert seen == [True, True, False, False]
    assert "Reinstate" in get(viewers[0], f"/submissions/{stored.pk}/")


def test_withdrawing_and_reinstating_over_rest(client, client_of, upload, admin_user):
    stored = upload(**run("k", x=1))
    own, other, admin = map(client_of, ("local", "bob", admin_user.username))

    def call(caller, action, body=""):
        return caller.post(f"/api/v1/submissions/{stored.pk}/{action}/", body, "application/json")

    assert [call(c, "withdraw").status_code for c in (client, other)] == [401, 403]
    assert [call(own, "withdraw", body).status_code for body in ("[]", "{", '{"reason": []}')] == [
        400
    ] * 3
    assert call(own, "withdraw", {"reason": "typo"}).json()["withdrawn_reason"] == "typo"
    assert call(own, "withdraw").status_code == 200
    assert (call(own, "reinstate").json()["withdrawn_at"], ranks()) == (None, {"k": 1})
    call(admin, "withdraw")
    assert [call(c, "reinstate").status_code for c in (own, admin)] == [403, 200]
    assert own.post("/api/v1/submissions/999999/withdraw/").status_code == 404


def test_the_time_is_not_a_size_nor_a_first_call_and_a_doubt_is_told(post):
    assert post(**run("sized", x=metrics(S=2048, latency_ms=1.5)))["warnings"] == []
    [doubt] = post(**run("warm", x=metrics(first_call_ms=90, latency_ms=1.5)))["warnings"]
    assert '"latency_ms" was taken, and not first_call_ms' in doubt
    assert entry("sized").score == entry("warm").score == 0.0015
    assert 'name it "time_ms"' in post(**run("bare", x=metrics(ms=1.5)))["warnings"][0]
    assert entry("bare").rank is None


def everything_public(client):
    kernels = [
        k for k in json.loads(get(client, "/api/v1/kernels/"))["results"] if not k["defined"]
    ]
    for kernel in kernels:
        kernel["cases"].sort(key=lambda case: case["name"])
    devices = sorted(json.loads(get(client, "/api/v1/devices/"))["results"], key=str)
    boards = {
        (board.device.name, board.timing): sorted(
            (e.implementation, e.account, e.rank or 0, round(e.score or 0, 9))
            for e in rank(board).entries
        )
        for kernel in Kernel.objects.filter(defined=False)
        for board, _ in Board.objects.with_entry_counts(kernel)
    }
    return kernels, devices, boards


@pytest.mark.parametrize("seed", range(12))
def test_withdrawn_is_the_same_as_never_uploaded(client, upload, seed):
    rng = random.Random(seed)

    def document(day):
        def outcome():
            return rng.choice([{"time_s": 3**day}] * 3 + [metrics(gflops=3**day), FAILED, SKIPPED])

        cases = {
            n: outcome() | {"label": f"{n}{day}"} for n in rng.sample("abcd", rng.randint(1, 3))
        }
        device = {"name": rng.choice("GH"), **rng.choice([{}, {"peak_bytes_per_s": day}])}
        own = {"by": rng.choice(["local", "bob"]), "device": device, "arch": f"sm_{day}"}
        return run(rng.choice("pq"), day, **cases) | own | {"timing": rng.choice("tu")}

    # The owner measures nothing, so the first measurement of any account settles the kernel.
    documents = [run("p", a=SKIPPED) | {"by": "owner"}, *map(document, range(1, 8))]
    mistakes = set(rng.sample(range(1, 8), 3))
    with transaction.atomic():
        for index, each in enumerate(documents):
            if index not in mistakes:
                upload(**each)
        expected = everything_public(client)
        transaction.set_rollback(True)
    assert not Device.objects.exists()
    pending = []
    for index, each in enumerate(documents):
        stored = upload(**each)
        pending += [stored] * (index in mistakes)
        while pending and (rng.random() < 0.4 or index == 7):
            moderation.withdraw(pending.pop(), stored.account)
    assert Submission.objects.active().count() == 5
    assert everything_public(client) == expected
