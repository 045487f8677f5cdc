"""Uploads to a real server: it raises alerts by itself, and its submissions can be compared."""

import time

from tests.leaderboard.alerts.runs import commit_of, document
from tests.servers import installation


def test_serve_raises_the_alert_and_ids_compare(tmp_path):
    with installation(tmp_path) as zoo:
        zoo.start()
        ids = [zoo.upload(document(n, {"a": 1 if n < 6 else 2}))[1]["id"] for n in range(8)]
        give_up = time.monotonic() + 60
        while not (alerts := zoo.get("alerts")["results"]) and time.monotonic() < give_up:
            time.sleep(0.1)
        assert [alert["commit_range"]["first_bad"] for alert in alerts] == [commit_of(6)]

        slower = zoo.manage(
            "compare_results", f"{ids[0]},{ids[1]}", f"{ids[6]},{ids[7]}", check=False
        )
        assert (slower.returncode, "2 runs" in slower.stdout) == (1, True)
        absent = zoo.manage("compare_results", str(ids[0]), "999", "--server", zoo.url, check=False)
        assert (absent.returncode, "no submission" in absent.stderr) == (2, True)
