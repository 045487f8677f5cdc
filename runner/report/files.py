"""A comparison as JSON, Markdown and JUnit XML, and for a step of GitHub Actions."""

import json
import os
import re
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO
from xml.etree import ElementTree

from runner.console import show
from runner.report import terminal
from runner.upload.delivery import check_writable
from zoo import markdown
from zoo.compare import wording
from zoo.compare.model import CaseComparison, Comparison, Outcome, Rule, Verdict, blames
from zoo.compare.onednn_rule import milliseconds
from zoo.errors import InputError, excerpt

_WIDEST_CELL = 300
_FOLD_ABOVE = 10
# XML 1.0 cannot hold these, even as references.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# GitHub drops a summary or an output of more than 1 MiB.
_MOST_ROWS = 500
_SIZES = ("base_peak_bytes", "new_peak_bytes")


def add_report(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--report",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="also write the comparison: .md, .xml (JUnit) or .json; repeatable",
    )
    parser.add_argument(
        "--allow-more-memory",
        action="store_true",
        help="do not fail a case for its peak_bytes, which may otherwise grow by 10%%",
    )


def check_report_file(path: Path) -> None:
    """Call this before measuring, so that a typing error costs no run."""
    if path.suffix.lower() not in _PRINTERS:
        raise InputError(
            f"--report {excerpt(str(path))}: the name must end in .md, .xml (JUnit) or .json"
        )
    check_writable(path)


def publish(
    comparison: Comparison, files: Sequence[Path], stream: TextIO, most_cases: int | None = None
) -> None:
    """Write each file, add to a GitHub step's outputs and summary, and print the comparison."""
    for path in files:
        path.write_text(_PRINTERS[path.suffix.lower()](comparison), encoding="utf-8")
    _append("GITHUB_OUTPUT", to_github_outputs(comparison))
    _append("GITHUB_STEP_SUMMARY", to_markdown(comparison, _MOST_ROWS) + "\n")
    colour = stream.isatty() and not os.environ.get("NO_COLOR")
    show(terminal.comparison(comparison, most_cases, colour), stream)


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)


def to_json(comparison: Comparison) -> str:
    cases = [
        {"case": case.title, "verdict": case.verdict, "ratio": case.ratio}
        | {name: size for name in _SIZES if (size := getattr(case, name)) is not None}
        for case in comparison.cases
    ]
    caveat = {"different_machines": True} if comparison.on_different_machines else {}
    report = {"verdict": comparison.outcome, **caveat, "cases": cases}
    return json.dumps(report, indent=2, allow_nan=False) + "\n"


def to_markdown(comparison: Comparison, most_rows: int | None = None) -> str:
    cases = comparison.cases[:most_rows]
    unchanged = [case for case in cases if case.verdict is Verdict.SAME]
    blocks = [f"## {wording.headline(comparison)}", " ".join(wording.method(comparison))]
    blocks += [f"**Warning:** {markdown.escape(warning)}" for warning in comparison.warnings]
    if len(unchanged) > _FOLD_ABOVE:
        blocks += [
            _table([case for case in cases if case.verdict is not Verdict.SAME]),
            f"<details><summary>{len(unchanged):,} cases are the same</summary>",
            _table(unchanged),
            "</details>",
        ]
    else:
        blocks.append(_table(cases))
    if left_out := len(comparison.cases) - len(cases):
        blocks.append(f"{left_out:,} more cases are left out; `--report` writes them all.")
    if comparison.differences:
        rows = [
            [excerpt(text or "", _WIDEST_CELL) for text in (each.what, each.base, each.new)]
            for each in comparison.differences[:most_rows]
        ]
        blocks.append(markdown.table(("What differed", "Base", "New"), [False] * 3, rows))
    return "\n\n".join(block.rstrip("\n") for block in blocks if block) + "\n"


def _table(cases: Sequence[CaseComparison]) -> str:
    rows = ([excerpt(cell, _WIDEST_CELL) for cell in wording.cells(case)] for case in cases)
    return markdown.table(wording.COLUMNS, wording.NUMERIC, rows) if cases else ""


def to_junit(comparison: Comparison) -> str:
    """One test a case."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="kernel-zoo")
    for case in comparison.cases:
        test = ElementTree.SubElement(suite, "testcase", classname="kernel-zoo", name=case.title)
        message = wording.describe(case)
        if blames(comparison.rule, case.verdict):
            ElementTree.SubElement(test, "failure", type=case.verdict.value, message=message)
        elif case.verdict in (Verdict.INCONCLUSIVE, Verdict.MISSING):
            ElementTree.SubElement(test, "skipped", message=message)
        ElementTree.SubElement(test, "system-out").text = message
    summary = [wording.headline(comparison), *wording.method(comparison), *comparison.warnings]
    ElementTree.SubElement(suite, "system-out").text = "\n".join(summary)
    for counter, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
        suite.set(counter, str(len(suite.findall(f".//{tag}"))))
    suite.set("errors", "0")
    ElementTree.indent(root)
    body = _FORBIDDEN.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def to_github_outputs(comparison: Comparison) -> str:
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
    is_of_time = not (case.unit.is_rate or case.verdict is Verdict.MORE_MEMORY)
    if rule is Rule.ONEDNN and case.evidence and case.base and case.new and is_of_time:
        return f"{case.title}: {milliseconds(case.base)} -> {milliseconds(case.new)} ms"
    return f"{case.title} {wording.describe(case)}"


_PRINTERS: dict[str, Callable[[Comparison], str]] = {
    ".md": to_markdown,
    ".xml": to_junit,
    ".json": to_json,
}
