import re

import pytest

from benchmarks import nms_cpu
from runner.cli.command import FAILED, FINE


@pytest.mark.parametrize(("goal", "verdict"), [(0, "met"), (10**6, "missed")])
def test_the_verdicts_follow_the_goals_and_decide_the_status(capsys, monkeypatch, goal, verdict):
    # Whether the real goals are met is for the benchmark to show, on a quiet machine.
    monkeypatch.setattr(nms_cpu, "SPEED_UP", goal)
    monkeypatch.setattr(nms_cpu, "SUPPRESSING_SPEED_UP", goal)
    status = nms_cpu.main(["--quick"])
    printed = capsys.readouterr().out
    assert re.search(r"nms-1class-2048-boxes .*s .*s +[\d.]+x", printed)
    overall, suppressing, least = re.findall(r"^(met|missed) +nms is ", printed, re.MULTILINE)
    assert overall == suppressing == verdict
    assert status == (FINE if verdict == least == "met" else FAILED)
