"""A comparison for GitHub Actions: the step's outputs and its summary."""

from collections.abc import Mapping
from pathlib import Path

from zoo.compare import wording
from zoo.compare.model import CaseComparison, Comparison, Outcome, Rule, Verdict, blames
from zoo.compare.onednn_rule import milliseconds
from zoo.compare.reports import markdown
from zoo.errors import excerpt

# GitHub drops a summary or an output of more than 1 MiB.
_MOST_ROWS = 500


def append_to_step(comparison: Comparison, environ: Mapping[str, str]) -> None:
    if path := environ.get("GITHUB_OUTPUT"):
        _append(path, outputs(comparison))
    if path := environ.get("GITHUB_STEP_SUMMARY"):
        _append(path, markdown.render(comparison, _MOST_ROWS) + "\n")


def outputs(comparison: Comparison) -> str:
    """`pass` and `message` have the form that workflows written for oneDNN's script expect."""
    passed = comparison.outcome is Outcome.PASS
    lines = [f"pass={passed}"]
    if not passed:
        lines.append("message=" + _message(comparison).replace("\n", "%0A"))
    if comparison.rule is Rule.DEFAULT:
        lines.append(f"verdict={comparison.outcome}")
    return "".join(f"{line}\n" for line in lines)


def _message(comparison: Comparison) -> str:
    rule = comparison.rule
    cases = [case for case in comparison.cases if blames(rule, case.verdict)]
    heading = "\n----The following regression tests failed:----"
    if not cases:
        cases = [case for case in comparison.cases if case.verdict is Verdict.INCONCLUSIVE]
        heading = wording.headline(comparison)
    lines = [excerpt(_line(case, rule), 1000) for case in cases[:_MOST_ROWS]]
    if len(cases) > len(lines):
        lines.append(f"and {len(cases) - len(lines):,} more")
    if comparison.on_different_machines and comparison.outcome is Outcome.REGRESSION:
        lines.append(wording.headline(comparison))
    return "\n".join([heading, *lines, ""])


def _line(case: CaseComparison, rule: Rule) -> str:
    if rule is Rule.ONEDNN and case.evidence and case.base and case.new and not case.unit.is_rate:
        return f"{case.title}: {milliseconds(case.base)} -> {milliseconds(case.new)} ms"
    return f"{case.title} {wording.describe(case)}"


def _append(path: str, text: str) -> None:
    with Path(path).open("a", encoding="utf-8") as file:
        file.write(text)
