"""What a worker makes of a job, whatever the server has let through."""

import pytest

from runner.devices.discovery import find_devices
from runner.records import commit_of
from runner.worker.attempt import plan_for
from tests.repositories import commit_all, git
from zoo.errors import InputError


def plan(**job):
    [device] = find_devices("cpu")
    usual = {"kernel": "toy", "device": device.model.name, "implementations": [], "preset": ""}
    return plan_for(usual | job, device)


def test_a_job_runs_all_implementations_and_cases_unless_it_names_some(toy):
    toy.write("kernels/toy/implementations/cpu/other")
    whole, part = plan(), plan(implementations=["other"], preset="smoke")

    assert ([e.name for e in whole.entrants], len(whole.cases)) == (["other", "plain"], 2)
    assert ([e.name for e in part.entrants], len(part.cases)) == (["other"], 1)


def test_a_job_goes_on_the_board_whatever_its_worker_has_checked_out(toy):
    commit_all(toy.root)
    git(toy.root, "switch", "-c", "release")
    made = plan()

    assert commit_of(made.entrants[0], made, uses_project=True).branch is None


@pytest.mark.parametrize("name", ["loose.py", "loose", "{root}/loose.py", "../loose", "-h", 7])
def test_a_name_is_never_taken_for_a_file_or_a_flag(toy, monkeypatch, name):
    toy.write("loose")
    monkeypatch.chdir(toy.root)
    with pytest.raises(InputError, match=r"is not a name|has no"):
        plan(implementations=[name.format(root=toy.root) if isinstance(name, str) else name])


def test_a_kernel_is_never_taken_for_a_folder(toy):
    with pytest.raises(InputError, match="is not a name"):
        plan(kernel=str(toy.folder))


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"kernel": "absent"}, "there is no kernel"),
        ({"preset": "absent"}, "no case has the preset"),
        ({"device": "H100"}, "device is now"),
    ],
)
def test_what_the_worker_lacks_is_named(toy, job, message):
    with pytest.raises(InputError, match=message):
        plan(**job)
