"""Kernel folders that have their own program."""

import json
from textwrap import dedent

from tests.payloads import case_payload, payload


def printing(*cases, **overrides):
    """A statement that prints a document of the kernel `toy`."""
    document = payload(**{"kernel_id": "toy", **overrides}, cases=list(cases or [case_payload()]))
    return f"print({json.dumps(document)!r})\n"


def timing(expression):
    """The same, where the one case's time is computed."""
    start, end = json.dumps(payload(kernel_id="toy", cases=[case_payload(time_s=0.5)])).split("0.5")
    return f"print({start!r}, {expression}, {end!r})\n"


def write_program(folder, script, manifest=""):
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("reference.py", "cases.json"):
        (folder / name).unlink(missing_ok=True)
    (folder / "kernel.toml").write_text(dedent(manifest))
    (folder / "benchmark.py").write_text(f"import os, subprocess, sys, time\n{script}")
    return folder / "benchmark.py"
