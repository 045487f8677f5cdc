import json

from runner.reasons import Reason
from tests.repositories import commit_all
from tests.runner.toy import HONEST, case_entry

# TILE 1 is the fastest but wrong, and 2 is unsupported. Of the rest, the best depends on the case.
TUNABLE = {
    "top": "TUNABLES = {'TILE': [64, 1, 2, 100]}",
    "prepare": "tile = case.tunables['TILE']\nif tile == 2: raise NotImplementedError",
    "run": f"""
{HONEST}
if tile == 1: y[0] = 0
else: time.sleep(0.0002 if tile == size else 0.004)
""",
}


def test_the_best_right_choice_for_each_case_is_reported(toy, run_toy):
    ran = run_toy("--implementation", toy.write("mine", **TUNABLE), "--tune", "--output", "-")
    document = ran.documents["mine"]
    assert ran.status == 0
    assert json.loads(document["implementation"]["source"]["tunables.json"]) == {
        "small": {"TILE": 64},
        "large": {"TILE": 100},
    }
    assert document["cases"][1]["accept_reason"] == "ok, with TILE=100"
    assert "mine with TILE=1 failed small" in ran.err
    assert "TILE=2 failed" not in ran.err


def test_the_winner_is_measured_afresh_so_that_luck_is_not_recorded(toy):
    top = "TUNABLES = {'TILE': [1, 2]}\nseen = set()"
    prepare = """
    tile = case.tunables['TILE']
    pause_s = 0 if tile == 2 and tile not in seen else 0.002
    seen.add(tile)
    """
    path = toy.write("mine", f"time.sleep(pause_s); {HONEST}", top=top, prepare=prepare)
    outcome = toy.measure(path, tune=True)
    assert outcome.sweeps[0].best == {"TILE": 2}
    assert min(outcome.submissions[0].cases[0].samples) >= 0.002


def test_a_tuned_run_is_another_version_than_a_plain_one(toy):
    path = toy.write("mine", **TUNABLE)
    plain, tuned = (toy.measure(path, tune=tune).submissions[0] for tune in (False, True))
    assert plain.accept
    assert plain.implementation.source_hash != tuned.implementation.source_hash


def test_a_later_run_uses_the_tuned_values_until_the_code_is_edited(toy, run_toy):
    def reasons(*flags):
        ran = run_toy("--implementation", toy.root / "mine.py", "--output", "-", *flags)
        return [case["accept_reason"] for d in ran.documents.values() for case in d["cases"]]

    toy.write("mine", **TUNABLE)
    commit_all(toy.root)
    reasons("--tune", "--case", "large")
    reasons("--tune", "--case", "small")
    assert reasons() == ["ok, with TILE=64", "ok, with TILE=100"]
    assert reasons("--baseline", "git:HEAD", "--case", "large") == ["ok, with TILE=100"] * 2
    assert reasons("--no-tune", "--case", "large") == ["ok"]
    toy.write("mine", **TUNABLE | {"top": "TUNABLES = {'TILE': [64, 100]}"})
    assert reasons("--case", "large") == ["ok"]


def test_a_case_fails_when_no_choice_is_right(toy):
    case = toy.result("y[...] = x", top="TUNABLES = {'TILE': [1, 2]}", tune=True)
    assert case.accept_reason == Reason.WRONG


def test_on_the_emulated_device_any_wrong_choice_fails_the_run(toy):
    toy.set_cases(case_entry("small", 64, factor=1))
    run = "y.data.copy_from_device_async(x.data, case.tunables['BYTES'])"
    path = toy.write("mine", run, top="TUNABLES = {'BYTES': [256, 128]}")
    outcome = toy.measure(path, tune=True, device="emulated")
    assert outcome.failed
    assert [choice for choice, _ in outcome.sweeps[0].failed] == [{"BYTES": 128}]


def test_too_many_choices_are_a_fault_that_costs_no_measurement(toy):
    path = toy.write("mine", top="TUNABLES = {'A': range(100), 'B': range(100)}")
    outcome = toy.measure(path, tune=True)
    assert outcome.faults == ["mine is not tuned: 10000 choices are more than 1000"]
    assert outcome.submissions[0].accept


def test_it_says_when_there_is_nothing_to_tune(run_toy):
    ran = run_toy("--tune", "--case", "small")
    assert (ran.status, "plain declares no TUNABLES" in ran.err) == (0, True)
