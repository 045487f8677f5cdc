"""One real `serve` with two workers, on the database that the suite runs on."""

import http.client
import json
import socket
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest

from tests.leaderboard.boards import write_kernel
from tests.payloads import case_payload, payload
from tests.servers import installation

LIMIT = 100


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    with (
        installation(folder, empty=True, ZOO_UPLOADS_PER_MINUTE=str(LIMIT)) as made,
        ThreadPoolExecutor() as pool,
    ):
        # Both commands and the server find the database missing at once.
        commands = [pool.submit(made.manage, "create_token", n, "--account", n) for n in "ab"]
        made.start(workers=2)
        made.tokens = [command.result().stdout.split()[-1] for command in commands]
        yield made
        assert "Traceback" not in made.log.read_text()


def test_sixteen_uploaders_at_once_store_each_document_once(zoo):
    cases = [case_payload(f"c{index}") for index in range(20)]

    def uploader(number):
        # All race to make the kernel, its cases and the device; each pair sends the same.
        documents = [
            payload(kernel_id=f"race/{turn}", arch=f"gpu{turn}", runner_id=name, cases=cases)
            for turn, name in enumerate(["same for all", f"pair {number // 2}", f"own {number}"])
        ]
        return [zoo.upload(document, zoo.tokens[0]) for document in documents]

    with ThreadPoolExecutor(16) as pool:
        answers = [answer for own in pool.map(uploader, range(16)) for answer in own]
    assert Counter(status for status, _ in answers) == {201: 25, 200: 23}
    assert len({answer["id"] for _, answer in answers}) == 25
    for turn, count in enumerate([1, 8, 16]):
        board = zoo.get("leaderboard", kernel=f"race/{turn}")
        assert ([entry["rank"] for entry in board["entries"]], len(board["cases"])) == (
            [1] * count,
            20,
        )


def test_the_rate_limit_holds_across_workers(zoo):
    with ThreadPoolExecutor(8) as pool:
        statuses = pool.map(lambda _: zoo.upload(b"{}", zoo.tokens[1])[0], range(LIMIT + 10))
        assert Counter(statuses) == {400: LIMIT, 429: 10}


def test_a_client_that_sends_all_of_a_refused_body_still_hears_why(zoo):
    body = b" " * (33 * 2**20)
    assert (zoo.upload(body, zoo.tokens[0])[0], zoo.upload(body, "wrong")[0]) == (413, 401)


def test_a_chunked_upload_is_read_and_bounded(zoo):
    def send(chunks):
        connection = http.client.HTTPConnection(urlsplit(zoo.url).netloc)
        headers = {"Authorization": f"Bearer {zoo.tokens[0]}"}
        connection.request("POST", "/api/v1/submissions/", iter(chunks), headers)
        with connection.getresponse() as response:
            connection.close()
            return response.status

    assert send([json.dumps(payload()).encode()]) == 201
    assert send([b" " * 2**20] * 33) == 413


def connect(zoo, first_bytes):
    address = urlsplit(zoo.url)
    connection = socket.create_connection((address.hostname, address.port), timeout=60)
    connection.sendall(first_bytes)
    return connection


def test_idle_half_sent_and_slow_clients_keep_nobody_waiting(zoo):
    body = json.dumps(payload(kernel_id="slow")).encode().ljust(3 * 2**20)
    head = (
        "POST /api/v1/submissions/ HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {zoo.tokens[0]}\r\nContent-Length: {len(body)}\r\n\r\n"
    ).encode()
    with ExitStack() as stack:
        for beginning in [b"", head[:30]] * 40:
            stack.enter_context(connect(zoo, beginning))
        slow = [stack.enter_context(connect(zoo, head + body[:-100])) for _ in range(20)]
        assert zoo.request("/health/")[0] == 200
        assert zoo.upload(body, zoo.tokens[0])[0] == 201
        slow[0].sendall(body[-100:])
        assert slow[0].recv(12) == b"HTTP/1.1 200"


def test_an_address_may_be_long_or_hold_unescaped_text(zoo):
    line = f"GET /api/v1/leaderboard/?{'case=abcdefgh&' * 4000}kernel=naïve HTTP/1.0\r\n\r\n"
    with connect(zoo, line.encode()) as connection, connection.makefile("rb") as answer:
        [error] = json.loads(answer.read().partition(b"\r\n\r\n")[2])["errors"]
    assert error["message"] == 'There is no kernel "naïve".'


@pytest.mark.sqlite
def test_readers_do_not_wait_for_a_long_write(tmp_path, kernel_root):
    with installation(tmp_path / "zoo", sqlite=True) as zoo:
        headers = {"Authorization": f"Bearer {zoo.token}"}
        zoo.start()
        with closing(sqlite3.connect(zoo.folder / "data/zoo.sqlite3", timeout=30)) as writer:
            writer.execute("BEGIN IMMEDIATE")
            write_kernel(kernel_root, a=1000)
            for path in ("/api/v1/kernels/", "/api/v1/submissions/", "/", "/health/"):
                assert zoo.request(path, None, headers)[0] == 200


def test_static_files_need_no_collecting(zoo):
    assert zoo.request("/static/admin/css/base.css")[0] == 200


def test_a_busy_port_is_named(zoo):
    port = urlsplit(zoo.url).port
    done = zoo.manage("serve", "--port", port, check=False)
    assert done.returncode == 2
    assert f"port {port}: Address already in use" in done.stderr
