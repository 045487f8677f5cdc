"""Wrote the database, the archive and the answers in this folder. Their data is made up.

Run it from a checkout of 34a2e3e: PYTHONPATH=. python PATH/TO/write.py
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

HERE = Path(__file__).parent
ROUTES = (
    *("leaderboard/?kernel=saxpy", "leaderboard/?kernel=saxpy&branch=idea", "kernels/saxpy/"),
    *("history/?kernel=saxpy&case=x", "leaderboard/?kernel=table", "devices/", "alerts/"),
    *("submissions/?limit=8", "submissions/69/", "submissions/69/document/", "alerts/1/"),
    "leaderboard/?kernel=units",
)
WITHDRAW = (
    "from leaderboard import moderation, models; s = models.Submission.objects.get(pk=72); "
    "moderation.withdraw(s, s.account, 'a mistake')"
)


def run(name, hour, source, x, **more):
    samples = [x * 0.99, x, x * 1.01]
    return payload(
        ran_at=f"2026-01-{1 + hour // 24:02}T{hour % 24:02}:00:00Z",
        implementation={"name": name, "source_hash": source},
        cases=[case_payload("x", x, samples=samples, label="x µ"), case_payload("y", 2e-3)],
        **{"commit": {"id": f"{hour:07}"}, **more},
    )


def fill(zoo):
    # Enough for a packed stretch, with a slowdown for an alert.
    for hour in range(66):
        zoo.upload(run("plain", hour, f"v{hour // 60}", 4e-3 if hour < 60 else 6e-3))
    for hour, x in enumerate([1e-3, 1.2e-3, 1.1e-3]):
        zoo.upload(run("tiled", hour, "t", x, environment={"cupy": "14.0"}))
    zoo.upload(run("tiled", 70, "u", 0.5e-3, commit={"id": "abcdef0", "branch": "idea"}))
    failed = case_payload("x", correctness="failed", accept=False, error="wrong at [3]")
    zoo.upload(run("broken", 1, "b", 1e-3) | {"cases": [failed]})
    zoo.upload(run("withdrawn", 1, "w", 1e-6))
    headers = {"Authorization": f"Bearer {zoo.token}"}
    table = b"N,A (ms),B (ms)\n1,1.5,2.5\n2,3,4\n"
    zoo.request("/api/v1/imports/?name=table.csv&ran_at=2026-01-01T00:00Z", table, headers)
    for unit, value in (("ms", 2), ("us", 1000), ("s", 0.003)):
        case = case_payload("x", metrics=[{"name": unit, "value": value}])
        zoo.upload(run(unit, 1, unit, 1) | {"kernel_id": "units", "cases": [case]})
    zoo.manage("shell", "-c", WITHDRAW)
    time.sleep(5)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        installation(Path(folder), sqlite=True, ZOO_PUBLIC_URL="http://zoo.example.com") as zoo,
    ):
        fill(zoo.start())
        answers = {route: zoo.request(f"/api/v1/{route}")[1] for route in ROUTES}
        written = {"token": zoo.token, "answers": answers}
        (HERE / "answers.json").write_text(json.dumps(written, separators=(",", ":")) + "\n")
        zoo.kill()
        zoo.manage("export_data", HERE / "archive.jsonl.gz")
        copy = Path(folder, "copy.sqlite3")
        with closing(sqlite3.connect(Path(folder, "data/zoo.sqlite3"))) as database:
            database.execute("VACUUM INTO ?", [str(copy)])
        (HERE / "zoo.sqlite3.gz").write_bytes(gzip.compress(copy.read_bytes(), mtime=0))
