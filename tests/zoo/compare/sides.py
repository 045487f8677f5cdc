"""Sides of a comparison for tests."""

import numpy as np

from tests.payloads import case_payload, submission

FAILS = {"correctness": "failed", "accept": False, "error": "wrong at index 3"}
SKIPPED = {"correctness": "skipped", "accept": False, "accept_reason": "unsupported"}


def run(cases, **overrides):
    """`cases` maps an id to its time, a list of samples, or overrides such as FAILS."""
    return submission(cases=[_case(name, told) for name, told in cases.items()], **overrides)


def holding(peak_bytes, time_s=1.0):
    figures = {"time_s": time_s, "peak_bytes": peak_bytes}
    return {"metrics": [{"name": name, "value": value} for name, value in figures.items()]}


def noisy(level, noise=0.01, count=100, seed=0):
    return (level * np.exp(np.random.default_rng(seed).normal(0, noise, count))).tolist()


def verdicts(comparison):
    return {case.title: case.verdict for case in comparison.cases}


def _case(name, told):
    if isinstance(told, dict):
        return case_payload(name, **told)
    if isinstance(told, list):
        return case_payload(name, float(np.median(told)), samples=told)
    return case_payload(name, told)
