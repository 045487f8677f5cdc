"""The server's view of a kernel folder that has its own program."""

import pytest

from leaderboard import moderation
from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.models import Kernel
from tests.leaderboard.pages.reading import answer, entry, get, rows
from tests.payloads import case_payload
from tests.runner.programs.folders import write_program
from tests.runner.toy import Toy

PAGES = ("leaderboard", "problem", "cases", "scaling", "workload")


@pytest.fixture
def folder(db, kernel_root):
    write_program(kernel_root / "saxpy", "open('ran', 'w')", 'title = "Our <b>saxpy"')
    sync_catalogue()
    return kernel_root / "saxpy"


def ranks(client, kernel="saxpy"):
    board = client.get("/api/v1/leaderboard/", {"kernel": kernel}).json()
    return board["cases"], [(each["implementation"], each["rank"]) for each in board["entries"]]


def test_before_any_run_the_pages_say_how_to_run_it(client, folder):
    assert "Our <b>saxpy" in [row["title"] for row in rows(client, "/", "idle")]
    pages = {page: get(client, f"/{page}/", kernel="saxpy") for page in PAGES}
    assert all("run_benchmarks --kernel saxpy" in page for page in pages.values())
    assert "This runs its program" in answer(pages["leaderboard"])
    assert "own program, benchmark.py," in answer(pages["problem"])
    assert not (folder / "ran").exists()


def test_its_uploads_settle_the_cases_and_unchecked_rates_rank(client, folder, upload):
    def rate(name, gflops):
        metrics = [{"name": "gflops", "value": gflops}]
        return case_payload(name, correctness="skipped", metrics=metrics)

    upload(**entry("slow", {"a": rate("a", 1)}))
    upload(**entry("fast", {"a": rate("a", 2), "b": rate("b", 2)}))
    assert ranks(client) == (["a"], [("fast", 1), ("slow", 2)])
    assert [case.name for case in moderation.promote(Kernel.objects.find("saxpy"))] == ["b"]
    assert all("Our &lt;b&gt;saxpy" in get(client, f"/{p}/", kernel="saxpy") for p in PAGES)


def test_a_kernel_keeps_its_board_and_owner_when_it_gets_a_program(client, kernel_root, upload):
    upload(by="ann")
    before = ranks(client)
    write_program(kernel_root / "saxpy", "")
    sync_catalogue()
    kernel = Kernel.objects.find("saxpy")
    assert (kernel.defined, kernel.owner.username, ranks(client)) == (True, "ann", before)


def test_a_program_can_take_the_place_of_a_reference(client, tmp_path, monkeypatch, upload):
    toy = Toy.create(tmp_path)
    monkeypatch.setenv("ZOO_KERNEL_PATH", toy.env["ZOO_KERNEL_PATH"])
    sync_catalogue()
    write_program(toy.folder, "")
    upload(kernel_id="toy", cases=[case_payload("own")])
    assert ranks(client, "toy") == (["own"], [("script", 1)])
