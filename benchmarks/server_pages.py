"""Pages on a large database beside the same pages on one a tenth of its size."""

import statistics
import time
from collections.abc import Iterator
from urllib.parse import urlencode

from benchmarks.server_data import LONE_KERNEL, LONG_ENTRY, TIMED_DEVICE, TIMED_KERNEL, commit_id
from benchmarks.server_report import Line, peak_worker_mb
from tests.servers import Installation

_WARM_UP = 6


def page_times(small: Installation, large: Installation, requests: int) -> Iterator[Line]:
    """The two servers take turns, request by request. Neither has a response cache."""
    paths = [_paths(zoo) for zoo in (small, large)]
    for name in paths[0]:
        turns = [
            [time_ms(zoo, own[name]) for zoo, own in zip((small, large), paths, strict=True)]
            for _ in range(_WARM_UP + requests)
        ]
        small_ms, large_ms = (
            statistics.quantiles(times, n=20, method="inclusive")[-1]
            for times in zip(*turns[_WARM_UP:], strict=True)
        )
        yield Line(f"{name}, 95th percentile", large_ms, "ms", most=100)
        yield Line(f"{name}, over its time at a tenth", large_ms / small_ms, "x")
    yield Line("Worker's peak memory for those", peak_worker_mb(large), "MB", most=1000)


def _paths(zoo: Installation) -> dict[str, str]:
    board = {"kernel": TIMED_KERNEL, "device": TIMED_DEVICE}
    case = urlencode({**board, "case": "case7"})
    long_series = {**board, "implementation": LONG_ENTRY}
    new, base = (row["id"] for row in zoo.get("submissions", **long_series, limit=2)["results"])
    return {
        "Home page": "/",
        "Board page": f"/leaderboard/?{urlencode(board)}",
        "Case page, with its history": f"/case/?{case}",
        "Case page, all runs": f"/case/?{case}&runs=all",
        "REST history, newest 200 points": f"/api/v1/history/?{case}&limit=200",
        "REST history, all points": f"/api/v1/history/?{case}",
        "Compare page": f"/compare/?{urlencode({'base': base, 'new': new})}",
        "Compare, choosing a side": f"/compare/?new={new}",
        "Board page, one entry": f"/leaderboard/?{urlencode({'kernel': LONE_KERNEL})}",
        "Commit page, on every board": f"/commit/?id={commit_id(1, 0)}",
        "List of commits": "/commit/",
        "List of submissions": "/submissions/",
        "Roofline page": f"/roofline/?{urlencode(board)}",
    }


def time_ms(zoo: Installation, path: str, headers: dict[str, str] | None = None) -> float:
    started = time.perf_counter()
    status, _ = zoo.fetch(path, None, headers)
    if status != 200:
        raise RuntimeError(f"{path} was answered {status}:\n{zoo.log.read_text()[-3000:]}")
    return (time.perf_counter() - started) * 1e3
