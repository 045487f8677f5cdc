"""`serve` keeps its processes alive, and leaves none behind."""

import os
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.payloads import payload
from tests.servers import installation
from tests.system.fleet import is_alive, wait_for


@pytest.fixture
def zoo(tmp_path):
    with installation(tmp_path, sqlite=True) as made:
        yield made.start(workers=2)
        assert "Traceback" not in made.log.read_text()


def children(zoo):
    pid = zoo.process.pid
    return set(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def test_killed_processes_are_replaced_and_none_outlives_a_killed_parent(zoo):
    first = children(zoo)
    for pid in first:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: len(children(zoo) - first) == len(first) == 3)
    assert zoo.request("/health/")[0] == 200

    second = children(zoo)
    zoo.process.kill()

    wait_for(lambda: not any(map(is_alive, second)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_lets_a_running_upload_finish(zoo, number):
    token, running = zoo.token, children(zoo)
    database = sqlite3.connect(zoo.folder / "data/zoo.sqlite3", timeout=30)
    assert zoo.upload(payload(runner_id="first"))[0] == 201
    with closing(database), ThreadPoolExecutor() as pool:
        database.execute("BEGIN IMMEDIATE")
        upload = pool.submit(zoo.upload, payload(), token)
        time.sleep(1)
        os.killpg(zoo.process.pid, number)
        time.sleep(0.5)
        database.rollback()

        assert upload.result()[0] == 201
    assert zoo.process.wait(60) == 0
    assert not any(map(is_alive, running))
