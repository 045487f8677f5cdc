"""The server is killed or away, and disks fill up. No acknowledged or measured result is lost."""

import json
import os
import random
import resource
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path

import pytest

from tests.payloads import case_payload, payload
from tests.servers import installation
from tests.system.fleet import wait_for

CASES = 40
# Python ignores SIGXFSZ, so past this limit a write fails as it does on a full disk.
LIMITED = (
    "import os, resource, sys; size = int(sys.argv[1]); "
    "resource.setrlimit(resource.RLIMIT_FSIZE, (size, -1)); os.execv(sys.argv[2], sys.argv[2:])"
)


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    with installation(tmp_path_factory.mktemp("storage")) as made:
        assert made.token
        yield made.start()


def document(kernel, number):
    rng = random.Random(number)
    cases = [
        case_payload(f"case{i}", samples=[rng.uniform(9e-4, 11e-4) for _ in range(50)])
        for i in range(CASES)
    ]
    return payload(kernel_id=kernel, runner_id=f"runner{number}", cases=cases)


def stored(zoo, kernel):
    """Id to document, each checked for having all its results on the board."""
    ids = [row["id"] for row in zoo.get("submissions", kernel=kernel, limit=1000)["results"]]
    entries = zoo.get("leaderboard", kernel=kernel)["entries"] if ids else []
    assert len(entries) == len(ids)
    assert all(entry["rank"] and not entry["missing_cases"] for entry in entries)
    return {id: zoo.get(f"submissions/{id}/document") for id in ids}


def run(toy, zoo, *arguments, file_size=None):
    limit = [] if file_size is None else [sys.executable, "-c", LIMITED, str(file_size)]
    command = [sys.executable, "-m", "runner", "--kernel", "toy", "--device", "cpu"]
    return subprocess.run(
        [*limit, *command, "--case", "small", *map(str, arguments)],
        env=toy.env | {"ZOO_SERVER": zoo.url, "ZOO_TOKEN": zoo.token},
        capture_output=True,
        text=True,
    )


def saved(toy):
    return [path for path in (toy.root / "data").rglob("*") if path.is_file()]


def implementations(zoo):
    return [row["implementation"] for row in zoo.get("submissions", kernel="toy")["results"]]


def test_a_server_killed_in_mid_upload_keeps_all_it_acknowledged_and_retries_add_no_copies(zoo):
    sent, acknowledged, numbers = {}, {}, iter(range(10_000))
    cut_short = threading.Event()

    def upload_until_it_fails():
        for number in numbers:
            sent[number] = document("killed", number)
            try:
                status, answer = zoo.upload(sent[number])
            except (OSError, HTTPException):
                cut_short.set()
                return
            assert status == 201
            acknowledged[number] = answer["id"]

    with ThreadPoolExecutor(4) as pool:
        uploaders = [pool.submit(upload_until_it_fails) for _ in range(4)]
        try:
            wait_for(lambda: len(acknowledged) >= 10)
        finally:
            zoo.kill()
    zoo.start()
    assert all(uploader.result() is None for uploader in uploaders)

    kept = stored(zoo, "killed")
    assert cut_short.is_set()
    assert all(kept[id] == sent[number] for number, id in acknowledged.items())
    assert all(each in sent.values() for each in kept.values())

    again = {number: zoo.upload(each) for number, each in sent.items()}
    assert all(again[n][0] == 200 and again[n][1]["id"] == id for n, id in acknowledged.items())
    assert stored(zoo, "killed") == {again[number][1]["id"]: sent[number] for number in sent}


def test_what_a_runner_measured_while_the_server_was_down_is_sent_by_its_next_run(zoo, toy):
    zoo.kill()
    first = run(toy, zoo, "--implementation", toy.write("earlier"))
    zoo.start()

    assert first.returncode == 2
    assert "Not uploaded: 1 saved" in first.stderr
    [waiting] = saved(toy)
    measured = json.loads(waiting.read_text())

    assert run(toy, zoo, "--implementation", toy.write("later")).returncode == 0
    assert implementations(zoo)[:2] == ["later", "earlier"]
    earlier = zoo.get("submissions", kernel="toy")["results"][1]["id"]
    assert zoo.get(f"submissions/{earlier}/document") == measured
    assert saved(toy) == []


def test_a_runner_with_a_full_disk_still_uploads_and_leaves_no_half_file(zoo, toy):
    padded = toy.write("cramped", top=f"PADDING = '{'x' * 100_000}'")
    done = run(toy, zoo, "--implementation", padded, "--output", "/dev/full", file_size=50_000)

    assert done.returncode == 2
    assert "/dev/full cannot be written: No space left on device" in done.stderr
    assert "could not be saved before its upload" in done.stderr
    assert "Traceback" not in done.stderr
    assert implementations(zoo)[0] == "cramped"
    assert saved(toy) == []


def test_a_runner_with_a_full_disk_and_no_server_says_so_and_works_again_later(zoo, toy):
    padded = toy.write("cramped", top=f"PADDING = '{'x' * 100_000}'")
    done = run(toy, zoo, "--implementation", padded, "--no-upload", file_size=50_000)

    assert (done.returncode, saved(toy)) == (2, [])
    assert "File too large" in done.stderr
    assert "Traceback" not in done.stderr
    assert "passed" in done.stdout

    assert run(toy, zoo, "--implementation", padded, "--no-upload").returncode == 0
    [kept] = saved(toy)
    assert json.loads(kept.read_text())["implementation"]["name"] == "cramped"


@pytest.mark.sqlite
def test_a_server_with_a_full_disk_refuses_whole_uploads_and_recovers_without_a_restart(tmp_path):
    def limit_files(zoo, size):
        for pid in (int(path.name) for path in Path("/proc").glob("[0-9]*")):
            try:
                if os.getpgid(pid) == zoo.process.pid:
                    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
            except ProcessLookupError:
                continue

    # On SQLite, since PostgreSQL's files are written by a server that is not this test's.
    with installation(tmp_path, sqlite=True) as zoo:
        kept = {zoo.start().upload(document("full", 0))[1]["id"]: document("full", 0)}
        log = tmp_path / "data" / "zoo.sqlite3-wal"
        limit_files(zoo, log.stat().st_size + 300_000)
        for number in range(1, 200):
            status, answer = zoo.upload(document("full", number))
            if status != 201:
                break
            kept[answer["id"]] = document("full", number)

        assert status == 503
        assert "disk is full; nothing was stored" in answer["errors"][0]["message"]
        assert stored(zoo, "full") == kept
        assert zoo.request("/")[0] == 200

        limit_files(zoo, resource.RLIM_INFINITY)
        status, answer = zoo.upload(document("full", number))
        assert status == 201
        assert stored(zoo, "full") == kept | {answer["id"]: document("full", number)}
