"""Histories for tests: numbered runs of one implementation, with a little seeded noise."""

import json
import random
from datetime import UTC, datetime, timedelta

from leaderboard.alerts.analysis import analyse_changes
from leaderboard.ingest.upload import ingest
from leaderboard.models import Submission
from leaderboard.models.tokens import account_named
from tests.payloads import case_payload, payload

FAILS = {"correctness": "failed", "accept": False, "error": "wrong at index 3"}
SKIPPED = {"correctness": "skipped", "accept": False, "accept_reason": "unsupported"}


def commit_of(number):
    return f"{number:07d}".ljust(40, "c")


def document(number, cases, commit=None, **overrides):
    """`cases` maps a name to its time in milliseconds, or to overrides such as FAILS."""
    noise = random.Random(number)
    return payload(
        ran_at=(datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=number)).isoformat(),
        commit={"id": commit_of(number), **(commit or {})},
        cases=[
            case_payload(name, **told)
            if isinstance(told, dict)
            else case_payload(name, told * 1e-3 * noise.gauss(1, 0.003))
            for name, told in cases.items()
        ],
        **overrides,
    )


class Trunk:
    def __init__(self):
        self.runs = {}

    def add(self, cases, *, number=None, by="local", analyse=True, **overrides):
        number = len(self.runs) if number is None else number
        body = json.dumps(document(number, cases, **overrides)).encode()
        receipt = ingest(body, account_named(by))
        self.runs[number] = Submission.objects.get(pk=receipt.submission_id)
        if analyse:
            analyse_changes()
        return self.runs[number]

    def repeat(self, count, cases, **options):
        """Returns the first of them."""
        first, *_ = [self.add(cases, **options) for _ in range(count)]
        return first

    def step(self, **options):
        """Case a gets 20% slower for good. Returns the first slow run."""
        self.repeat(6, {"a": 1, "b": 2}, analyse=False)
        return self.repeat(2, {"a": 1.2, "b": 2}, **options)
