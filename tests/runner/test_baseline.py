import json

from runner.gating import combined
from runner.measuring.process import Entrant
from tests.payloads import case_payload, submission
from tests.runner.toy import HONEST
from zoo.compare.comparing import compare
from zoo.compare.model import Evidence, Verdict

# A hundred times an honest call, so that no noise changes a verdict here.
SLOW = f"time.sleep(0.001); {HONEST}"


def verdicts(report):
    content = json.loads(report.read_text())
    return content["verdict"], {case["case"]: case["verdict"] for case in content["cases"]}


def test_a_slowdown_is_measured_again_and_then_blamed(toy, run_toy, monkeypatch):
    monkeypatch.setenv("GITHUB_OUTPUT", str(toy.root / "github"))
    report = toy.root / "report.json"
    arguments = ("--implementation", toy.write("new/mine", SLOW), "--case", "small")
    ran = run_toy(
        *arguments, "--baseline", toy.write("old/mine"), "--report", report, "--output", "-"
    )
    assert (ran.status, verdicts(report)) == (1, ("regression", {"small": "slower"}))
    assert ran.err.count("Measuring again small") == 1
    assert list(ran.documents) == ["mine", "mine-baseline"]
    assert "regression" in (toy.root / "github").read_text()


def test_a_suspect_that_was_slow_in_one_process_alone_is_not_blamed(toy):
    flag = str(toy.root / "was-unlucky")
    top = f"unlucky = not os.path.exists({flag!r}); os.makedirs({flag!r}, exist_ok=True)"
    mine = toy.write("mine", f"if unlucky: time.sleep(0.005)\n{HONEST}", top=top)
    outcome = toy.measure(mine, baseline=Entrant("old", toy.write("old", SLOW)))
    [case] = outcome.comparison.cases
    assert (case.verdict, case.evidence) == (Verdict.FASTER, Evidence.PAIRS)


def test_mending_a_failing_baseline_is_no_failure(toy, run_toy):
    old = toy.write("old", "time.sleep(0.001); y[...] = x * factor * (size != 100)")
    assert run_toy("--implementation", "plain", "--baseline", old).status == 0


def test_a_file_of_results_as_the_baseline(toy, run_toy):
    results, report = toy.root / "base.jsonl", toy.root / "report.json"
    assert run_toy("--implementation", toy.write("old", SLOW), "--output", results).status == 0
    ran = run_toy("--baseline", results, "--case", "large", "--report", report)
    assert (ran.status, verdicts(report)) == (0, ("pass", {"large": "faster"}))


def test_the_worst_device_decides():
    base, slow = submission(), submission(cases=[case_payload(time_s=1.0)])
    both = combined([("cuda:0", compare([base], [base])), ("cuda:1", compare([base], [slow]))])
    assert both.exit_status == 1
    assert [case.title for case in both.cases] == ["cuda:1: small", "cuda:0: small"]


def test_further_looks_are_pooled_and_stay_paired(toy, monkeypatch):
    def twice(comparison, looks):
        return comparison.cases if looks < 2 else ()

    monkeypatch.setattr("runner.gating.suspects", twice)
    monkeypatch.setattr("runner.gating.pairs_wanted", lambda case: 15)
    outcome = toy.measure(toy.write("mine"), baseline=Entrant("old", toy.write("old", SLOW)))
    assert [len(s.cases[0].samples) for s in outcome.submissions] == [30, 30]
    assert outcome.comparison.cases[0].count == 30
