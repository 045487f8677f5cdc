"""The Python names that the manual shows are the real thing, where it says they are."""

from pkgutil import resolve_name

import pytest


@pytest.mark.parametrize(
    "name",
    [
        "runner.devices.discovery:find_devices",
        "runner.plan:Plan",
        "runner.plan:choose_entrants",
        "runner.plan:Watcher",
        "runner.suite:run_plan",
        "zoo.catalog:find_kernel",
        "leaderboard.scheduler.periodic:chore",
    ],
)
def test_it_is_defined_in_its_module(name):
    assert resolve_name(name).__module__ == name.partition(":")[0]
