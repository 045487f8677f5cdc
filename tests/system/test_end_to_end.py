"""From the command, through a real HTTP server, to the ranked page."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.conftest import ROOT
from tests.servers import installation
from zoo import validation
from zoo.catalog import BUNDLED

SMOKE = ["run_benchmarks", "--kernel", "nms", "--device", "cpu", "--preset", "smoke"]

# Right wherever no two boxes overlap.
TOP_K = """
import numpy as np

def prepare(case):
    def run(inputs, outputs):
        rows = [
            (batch, label, box)
            for batch, classes in enumerate(inputs["scores"])
            for label, scores in enumerate(classes)
            for box in np.argsort(-scores, kind="stable")[: inputs["max_output_boxes_per_class"]]
            if scores[box] > inputs["score_threshold"]
        ]
        out = outputs["selected_indices"]
        out[:] = np.iinfo(out.dtype).max
        out[: len(rows)] = rows
    return run
"""


@pytest.fixture
def zoo(tmp_path, request):
    with installation(tmp_path, **getattr(request, "param", {})) as made:
        yield made


def page_of(zoo, url):
    status, page = zoo.request(urlsplit(url)._replace(scheme="", netloc="").geturl())
    assert status == 200
    return page


@pytest.mark.parametrize("zoo", [{"empty": True}], ids=["empty"], indirect=True)
def test_a_first_run_needs_no_server_and_ranks_once_one_is_started(zoo, tmp_path):
    output = tmp_path / "results.jsonl"
    chosen = ["--implementation", "sweep", "--implementation", "onnxruntime"]
    done = zoo.manage(*SMOKE, *chosen, "--output", output)
    written = [json.loads(line) for line in output.read_text().splitlines()]
    assert "/leaderboard/?kernel=nms" in done.stdout + done.stderr
    assert not [problem for each in written for problem in validation.problems(each, "submission")]

    zoo.start()
    board = zoo.get(
        "leaderboard", kernel="nms", device=written[0]["device"]["name"], preset="smoke"
    )
    entries = board["entries"]
    assert {entry["implementation"] for entry in entries} == {"sweep", "onnxruntime"}
    assert entries[0]["rank"] == 1
    assert 0 < entries[0]["score"] <= entries[1]["score"]
    page = page_of(zoo, board["url"])
    assert page.index(entries[0]["implementation"]) < page.index(entries[1]["implementation"])


def test_a_wrong_file_reaches_a_named_server_and_is_listed_without_a_rank(zoo, tmp_path):
    (tmp_path / "top_k.py").write_text(TOP_K)
    zoo.start()
    chosen = ["--implementation", tmp_path / "top_k.py", "--implementation", "sweep"]
    done = zoo.manage(*SMOKE, *chosen, "--server", zoo.url, check=False, ZOO_TOKEN=zoo.token)
    assert done.returncode == 1, done.stderr
    assert "selected_indices[" in done.stdout + done.stderr

    [device] = zoo.get("devices")["results"]
    board = zoo.get("leaderboard", kernel="nms", device=device["name"], preset="smoke")
    ranks = {entry["implementation"]: entry["rank"] for entry in board["entries"]}
    assert ranks == {"sweep": 1, "top_k": None}
    assert "top_k" in page_of(zoo, board["url"])


@pytest.mark.skipif(not shutil.which("curl"), reason="it needs curl")
def test_the_command_that_reproduces_a_run_works_as_pasted(zoo, tmp_path):
    """The file has the name of a bundled implementation, and is gone by then."""
    zoo.start()
    own = tmp_path / "numpy.py"
    own.write_text((BUNDLED / "reduce_sum/implementations/cpu/numpy.py").read_text() + "OWN = 1\n")
    small = ("--case", "single-element-f32")
    flags = ("--kernel", "reduce_sum", "--implementation", own, "--device", "cpu", *small)
    ran = zoo.manage("run_benchmarks", *flags)
    assert "reduce_sum has its own numpy" in ran.stderr
    own.unlink()
    page = zoo.request("/implementation/?kernel=reduce_sum&name=numpy")[1]
    command = html.unescape(re.search(r'id="reproduce".*?<pre>(.*?)</pre>', page, re.DOTALL)[1])
    (tmp_path / "manage.py").symlink_to(ROOT / "manage.py")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = zoo.env | {"PATH": path, "no_proxy": "*"}
    subprocess.run(["sh", "-c", f"{command} {' '.join(small)}"], cwd=tmp_path, env=env, check=True)
    # It uploads nothing, as that could replace an entry of the reader's own.
    [first], [saved] = zoo.get("submissions")["results"], tmp_path.glob("data/results/*.jsonl")
    again = json.loads(saved.read_text())["implementation"]
    assert (again["name"], again["source_hash"]) == ("numpy", first["source_hash"])
