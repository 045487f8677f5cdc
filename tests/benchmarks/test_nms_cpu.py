import re

from benchmarks import nms_cpu
from runner.cli.command import FAILED, FINE


def test_the_benchmark_judges_each_target_from_checked_times(capsys):
    # Whether the targets are met is for the benchmark to show, on a quiet machine.
    assert nms_cpu.main(["--quick"]) in (FINE, FAILED)
    printed = capsys.readouterr().out
    assert re.search(r"nms-1class-2048-boxes .*s .*s +[\d.]+x", printed)
    assert len(re.findall(r"^(?:met|missed) +nms is ", printed, re.MULTILINE)) == 3
