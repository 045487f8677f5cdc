"""Shorthands for the importers' tests."""

import json
from pathlib import Path

from zoo.importers.options import Options
from zoo.importers.reading import read

FILES = Path(__file__).with_name("files")


def file_text(name):
    return (FILES / name).read_text("utf-8")


def reading(content, name="results.txt", **options):
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    return read(
        content if isinstance(content, bytes) else content.encode(), name, Options(**options)
    )


def cases(content, **options):
    """The cases of a file's only submission, by label."""
    [submission] = reading(content, **options).submissions
    return {case.label: case for case in submission.cases}


def only_case(content, **options):
    [case] = cases(content, **options).values()
    return case


def metrics(case):
    return {metric.name: metric.value for metric in case.metrics}


def warnings(content, **options):
    return "\n".join(reading(content, **options).warnings)


def gbench(*rows, **context):
    """A Google Benchmark file. Each row overrides a sound one."""
    sound = {"name": "BM_a", "iterations": 100, "real_time": 2.0, "time_unit": "us"}
    return {"context": context, "benchmarks": [sound | row for row in rows or [{}]]}
