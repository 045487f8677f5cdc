"""Wrote the database, the archive, the kernel folder and the answers here. The data is made up.

Run it from a checkout of 0bcd2db: PYTHONPATH=. python PATH/TO/write.py
"""

import gzip
import json
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.payloads import case_payload, payload
from tests.servers import installation

HERE = Path(__file__).resolve().parent
H100, A100 = ({"name": name, "kind": "cuda"} for name in ("H100", "A100"))
KERNELS = ("saxpy", "gemm", "prefix", "copy", "moved", "table", "sizes")
ROUTES = (
    *(f"leaderboard/?kernel={name}" for name in KERNELS),
    *(f"kernels/{name}/" for name in KERNELS),
    *("leaderboard/?kernel=mm&branch=idea", "leaderboard/?kernel=gemm&device=A100"),
    *("leaderboard/?kernel=moved&device=A100", "history/?kernel=prefix&case=x", "devices/"),
    *("submissions/?limit=20", "submissions/1/document/", "alerts/", "alerts/1/", "jobs/1/"),
)
FOLDER = """
from pathlib import Path
from tests.leaderboard.boards import write_kernel
(write_kernel(Path({!r}), small=1000, large=4000) / "reference.py").touch()
"""
SETTINGS = """
from django.db import transaction
from leaderboard import moderation, ownership
from leaderboard.models import Kernel
from leaderboard.models.tokens import account_named

with transaction.atomic():
    ownership.rename(Kernel.objects.lock("mm"), "gemm")
    ownership.describe(Kernel.objects.lock("gemm"), title="GEMM", baselines={"cuda": "plain"})
    ownership.hand_over(Kernel.objects.lock("prefix"), account_named("bob"))
    ownership.describe(Kernel.objects.lock("prefix"), default_timing="wall")
    moderation.set_default_branch(Kernel.objects.lock("prefix"), "trunk")
    ownership.rank_by(Kernel.objects.lock("copy"), "bytes")
    ownership.delete(Kernel.objects.lock("gone"), account_named("ada"))
"""


def run(kernel, name, hour, x, version="v1", cases=("x", "y"), **more):
    return payload(
        kernel_id=kernel,
        ran_at=f"2026-01-{1 + hour // 24:02}T{hour % 24:02}:00:00Z",
        implementation={"name": name, "source_hash": version},
        cases=[
            case_payload(case, x * size, samples=[x * size * k for k in (0.99, 1, 1.01)])
            for size, case in enumerate(cases, start=1)
        ],
        **{"device": H100, "commit": {"id": f"{hour:07}"}, **more},
    )


def fill(zoo, tokens):
    def post(by, route, body=b""):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {tokens[by]}", "Content-Type": "application/json"}
        status, answer = zoo.request(f"/api/v1/{route}", body, headers)
        assert status < 300, answer
        return answer

    def upload(by, *args, query="", **more):
        return post(by, f"submissions/{query}", run(*args, **more))["id"]

    # A slowdown for an alert; a rival; a branch; an uncommitted edit; a second device.
    for hour in range(14):
        upload("ada", "mm", "plain", hour, 4e-3 if hour < 9 else 6e-3, f"v{hour // 9}")
    upload("bob", "mm", "tiled", 1, 3e-3, "edit", commit={"id": "0000001", "dirty": True})
    upload("bob", "mm", "tiled", 2, 2e-3)
    upload("bob", "mm", "tiled", 3, 1e-3, "v2", commit={"id": "abcdef0", "branch": "idea"})
    upload("bob", "mm", "tiled", 4, 5e-3, device=A100)
    upload("bob", "mm", "wider", 5, 7e-3, cases=("x", "y", "z"))
    post("bob", f"submissions/{upload('bob', 'mm', 'oops', 6, 1e-6)}/withdraw/", {})
    # A trunk of another name, an adopted suite, and two timings.
    trunk = {"timing": "wall", "commit": {"id": "1234567", "branch": "trunk"}}
    upload("ada", "prefix", "serial", 1, 9e-3, timing="wall", cases=("x", "old"))
    upload("ada", "prefix", "serial", 2, 8e-3, "v2", timing="wall", query="?adopt_cases=1")
    upload("bob", "prefix", "blocked", 3, 2e-3, **trunk)
    upload("bob", "prefix", "blocked", 4, 1e-3, timing="events")
    # Its first run is withdrawn, which gave it to bob, and its default board is his third.
    first = upload("ada", "moved", "first", 1, 1e-3, cases=("a",))
    upload("bob", "moved", "one", 2, 2e-3, device=A100)
    upload("bob", "moved", "one", 3, 3e-3, timing="wall")
    for hour, name in enumerate(("one", "two"), start=4):
        upload("bob", "moved", name, hour, hour * 1e-3, timing="events")
    post("ada", f"submissions/{first}/withdraw/", {"reason": "a mistake"})
    upload("ada", "gone", "any", 1, 1e-3)
    # Imports, and a metric that is a size and no time.
    dated = "ran_at=2026-01-01T00:00Z"
    post("bob", f"imports/?name=table.csv&{dated}", b"N,A (ms),B (ms)\n1,1.5,2.5\n2,3,4\n")
    post("ada", f"imports/?name=copy.csv&{dated}", b"name,time (ms),GB/s\nx,1,8\ny,2,9\n")
    metrics = [{"name": "S", "value": 128}, {"name": "gflops", "value": 50}]
    sized = run("sizes", "flash", 1, 1) | {"cases": [case_payload("x", metrics=metrics)]}
    post("ada", "submissions/", sized)
    # A named job and submitted code that a worker has run, and a job that waits.
    offer = {"kernels": {"saxpy": ["library"]}, "accepts_code": True}
    worker = post("fleet", "workers/", {"name": "w", "device": "H100", "kind": "cuda", **offer})
    code = {"source": {"my.cu": "void solution() {}\n"}}
    for by, order, name, x in (("fleet", {}, "library", 2e-3), ("ada", code, "my", 1e-3)):
        job = post(by, "jobs/", {"kernel": "saxpy", **order})["jobs"][0]["id"]
        post("fleet", f"jobs/{job}/claim/", {"worker": worker["id"], "claim": "c"})
        document = run("saxpy", name, 1, x, name, cases=("small", "large"))
        if order:
            post("fleet", f"jobs/{job}/results/?claim=c", document)
        ids = [] if order else [post("fleet", "submissions/", document)["id"]]
        post(
            "fleet", f"jobs/{job}/finish/", {"claim": "c", "ending": "done", "submission_ids": ids}
        )
    post("bob", "jobs/", {"kernel": "saxpy", "preset": "smoke"})
    zoo.manage("shell", "-c", SETTINGS)
    time.sleep(8)


if __name__ == "__main__":
    env = {"ZOO_PUBLIC_URL": "http://zoo.example.com", "ZOO_KERNEL_PATH": str(HERE / "kernels")}
    (HERE / "kernels").mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        installation(Path(folder), sqlite=True, **env) as zoo,
    ):
        zoo.manage("shell", "-c", FOLDER.format(str(HERE / "kernels")))
        tokens = {
            name: zoo.manage("create_token", "ci", "--account", name, *flags).stdout.strip()
            for name, *flags in (["ada"], ["bob"], ["fleet", "--trusted"])
        }
        fill(zoo.start(), tokens)
        answers = {route: zoo.request(f"/api/v1/{route}")[1] for route in ROUTES}
        written = {"token": tokens["ada"], "answers": answers}
        (HERE / "answers.json").write_text(json.dumps(written, separators=(",", ":")) + "\n")
        zoo.kill()
        zoo.manage("export_data", HERE / "archive.jsonl.gz")
        copy = Path(folder, "copy.sqlite3")
        with closing(sqlite3.connect(Path(folder, "data/zoo.sqlite3"))) as database:
            database.execute("VACUUM INTO ?", [str(copy)])
        (HERE / "zoo.sqlite3.gz").write_bytes(gzip.compress(copy.read_bytes(), mtime=0))
