"""No measurement is lost, whatever the server does. A scripted one stands in for its faults."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from runner.upload import client
from runner.upload.client import Client, server_url
from runner.upload.delivery import Destination, deliver
from runner.upload.outbox import Outbox
from tests.payloads import submission
from zoo.errors import InputError

TOKEN = "zoo_very_secret"
HANG_UP = (None, None)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        document = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server = self.server
        server.requests.append((document["kernel_id"], self.headers["Authorization"]))
        server.saved_meanwhile = len(Outbox(server.url).waiting())
        stored = (201, {"id": 1, "url": f"{server.url}/submissions/1/", "warnings": []})
        self.answer(*(server.script.pop(0) if server.script else stored))

    def do_GET(self):
        self.server.paths.append(self.path)
        self.answer(200, {"url": f"{self.server.url}/leaderboard/", "entries": self.server.entries})

    def answer(self, status, content):
        if status is not None:
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_DATA_DIR", str(tmp_path / "data"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.url = f"http://127.0.0.1:{made.server_port}"
        made.script, made.requests, made.paths, made.pauses = [], [], [], []
        made.entries = []
        made.to = Destination(server=made.url, token=TOKEN)
        clock = SimpleNamespace(sleep=made.pauses.append, monotonic=lambda: sum(made.pauses))
        monkeypatch.setattr(client, "time", clock)
        threading.Thread(target=made.serve_forever, args=(0.01,)).start()
        yield made
        made.shutdown()


def named(*kernels):
    return [submission(kernel_id=kernel) for kernel in kernels]


def sent(server):
    return [kernel for kernel, _ in server.requests]


def test_a_document_is_saved_until_the_server_has_it(server, capsys):
    assert deliver(named("a"), server.to).ok
    assert (server.saved_meanwhile, Outbox(server.url).waiting()) == (1, [])
    assert server.requests == [("a", f"Bearer {TOKEN}")]
    assert f"Leaderboard: {server.url}/leaderboard/" in capsys.readouterr().err


@pytest.mark.parametrize(("rank", "told"), [(2, "rank 2 of 2"), (None, "no rank. Lacks 3 cases")])
def test_the_uploader_is_told_where_it_stands(server, capsys, rank, told):
    server.entries = [
        {"rank": 1, "implementation": "theirs", "submission": 7},
        {"rank": rank, "implementation": "mine", "submission": 1, "reason": "Lacks 3 cases"},
    ]
    deliver(named("a"), server.to)
    assert capsys.readouterr().err.endswith(f"/leaderboard/\n  mine: {told}\n")


def test_a_passing_fault_is_retried_with_back_off(server):
    server.script = [(503, {}), HANG_UP, (429, {})]
    assert deliver(named("a"), server.to).ok
    assert server.pauses == [0.25, 0.5, 1.0]


@pytest.mark.parametrize("faults", [[HANG_UP] * 5, [(401, {})], [(200, "a login page")]])
def test_the_next_run_sends_what_this_one_could_not(server, faults, tmp_path, capsys):
    server.script = list(faults)
    assert not deliver(named("a", "b"), server.to).ok
    assert len(server.requests) == len(faults)
    assert all(TOKEN not in path.read_text() for path in tmp_path.rglob("*.json"))
    assert TOKEN not in capsys.readouterr().err
    assert deliver(named("c"), server.to).ok
    assert sent(server)[len(faults) :] == ["a", "b", "c"]
    assert Outbox(server.url).waiting() == []


def test_a_document_waits_for_the_server_that_it_was_meant_for(server, capsys):
    other = Outbox(f"{server.url}/other")
    other.add("a", b"{}")
    assert deliver(named("b"), server.to).ok
    assert (sent(server), len(other.waiting())) == (["b"], 1)
    assert str(other.folder) in capsys.readouterr().err


def test_a_refused_document_is_kept_with_its_reasons_and_blocks_no_other(server, tmp_path):
    server.script = [(400, {"errors": [{"path": "ran_at", "message": "is ahead"}]})]
    delivery = deliver(named("a", "b"), server.to)
    assert (delivery.ok, len(delivery.receipts), sent(server)) == (False, 1, ["a", "b"])
    document, reasons = sorted((tmp_path / "data" / "refused").iterdir())
    assert json.loads(document.read_text())["kernel_id"] == "a"
    assert "ran_at: is ahead" in reasons.read_text()
    assert Outbox(server.url).waiting() == []


def test_an_old_document_that_breaks_the_server_blocks_no_new_one(server):
    Outbox(server.url).add("old", b'{"kernel_id": "old"}')
    server.script = [(500, {})] * 5
    assert deliver(named("new"), server.to).ok
    assert len(Outbox(server.url).waiting()) == 1


def test_a_redirect_is_not_followed(server):
    server.script = [(302, {})]
    assert "redirects to /elsewhere" in deliver(named("a"), server.to).faults[0]
    assert (server.paths, len(Outbox(server.url).waiting())) == ([], 1)


def test_runs_at_the_same_time_lose_nothing(server):
    kernels = [f"k{number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert all(d.ok for d in pool.map(lambda k: deliver(named(k), server.to), kernels))
    assert (set(sent(server)), Outbox(server.url).waiting()) == (set(kernels), [])


def test_it_uploads_even_when_nothing_can_be_saved(server, tmp_path):
    (tmp_path / "data").write_text("a file where the folder should be")
    delivery = deliver(named("a"), replace(server.to, output="/dev/full"))
    assert (len(delivery.receipts), delivery.ok) == (1, False)


def test_an_unsound_document_goes_nowhere(server):
    with pytest.raises(InputError, match="kernel_id"):
        deliver([replace(submission(), kernel_id="no spaces")], server.to)
    assert (server.requests, Outbox(server.url).waiting()) == ([], [])


def test_emulated_results_and_no_upload_never_reach_a_server(server, tmp_path):
    output = tmp_path / "out.jsonl"
    emulated = submission(device={"name": "emulator", "kind": "emulated"})
    assert deliver([emulated], replace(server.to, output=str(output))).ok
    assert json.loads(output.read_text())["device"]["kind"] == "emulated"
    assert deliver(named("private"), replace(server.to, upload=False)).ok
    assert deliver(named("a"), server.to).ok
    assert sent(server) == ["a"]


def test_this_installations_pages_are_told_under_its_public_address(server, capsys):
    @contextmanager
    def local_server():
        yield SimpleNamespace(url=server.url, token=TOKEN, public_url="http://zoo.test")

    assert deliver(named("a"), Destination(local_server=local_server)).ok
    told = capsys.readouterr().err
    assert "http://zoo.test/submissions/1/" in told
    assert ("serve" in told, server.url in told) == (True, False)


@pytest.mark.parametrize("end", ["", "/", "/api/v1/", "/api/v1/submissions/"])
def test_an_address_has_one_spelling(end):
    assert server_url(f"http://Zoo.test:8000/lab{end}") == "http://zoo.test:8000/lab"


@pytest.mark.parametrize(
    "text", ["zoo.test", "file:///x", "http://", "http://a:b", "http://a b", "http://u:secret@a"]
)
def test_a_bad_address_is_refused(text):
    with pytest.raises(InputError, match="address") as refusal:
        server_url(text)
    assert "secret" not in str(refusal.value)


def test_a_token_cannot_add_a_header():
    with pytest.raises(InputError, match="ZOO_TOKEN"):
        Client("http://zoo.test", "a\r\nX-Other: b")


def test_a_run_of_a_preset_is_told_its_rank_on_that_preset(server, run_toy):
    server.entries = [{"rank": 1, "implementation": "plain", "submission": 1}]
    ran = run_toy("--server", server.url, "--preset", "smoke")
    assert "preset=smoke" in server.paths[-1]
    assert ran.err.endswith("  plain: rank 1 of 1 on smoke\n")


def test_a_branch_over_many_kernels_is_told_where_its_view_is(server, run_toy):
    ran = run_toy("--server", server.url, "--kernel", "to?", "--case", "small", "--branch", "try")
    view = f"{re.escape(server.url)}/leaderboard/.*kernel=toy&branch=try"
    assert re.match(f"The runs on try are not in them.*{view}$", ran.err.splitlines()[-1])
