"""Sending a comparison everywhere that a command's user asked for it."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from zoo.compare.model import Comparison
from zoo.compare.reports import github, junit, markdown, terminal
from zoo.errors import InputError, excerpt


def to_json(comparison: Comparison) -> str:
    cases = [
        {"case": case.title, "verdict": case.verdict, "ratio": case.ratio}
        for case in comparison.cases
    ]
    caveat = {"different_machines": True} if comparison.on_different_machines else {}
    report = {"verdict": comparison.outcome, **caveat, "cases": cases}
    return json.dumps(report, indent=2, allow_nan=False) + "\n"


_RENDERERS: dict[str, Callable[[Comparison], str]] = {
    ".md": markdown.render,
    ".xml": junit.render,
    ".json": to_json,
}


def check_report_name(path: Path) -> None:
    """Call this before measuring, so that a typing error costs no run."""
    if path.suffix.lower() not in _RENDERERS:
        raise InputError(
            f"--report {excerpt(str(path))}: the name must end in .md, .xml (JUnit) or .json"
        )


def publish(comparison: Comparison, *reports: Path, stream: TextIO | None = None) -> None:
    """Print the comparison, write each report, and add to a GitHub step's outputs and summary."""
    for path in reports:
        check_report_name(path)
        path.write_text(_RENDERERS[path.suffix.lower()](comparison), encoding="utf-8")
    github.append_to_step(comparison, os.environ)
    stream = stream or sys.stdout
    text = terminal.render(comparison, colour=stream.isatty() and not os.environ.get("NO_COLOR"))
    encoding = getattr(stream, "encoding", None) or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
