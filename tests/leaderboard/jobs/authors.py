"""Submitting code, and working it. The worker is the test itself, over the real routes."""

import json

from django.test import Client

from leaderboard.models.tokens import account_named
from tests.leaderboard.boards import FAILED, metrics, run
from tests.payloads import payload

CODE = "void solution() {}\n"
H100 = {"name": "H100", "kind": "cuda"}


class Fleet:
    """A trusted worker that takes code."""

    def __init__(self, caller):
        self.caller = caller
        self.id = self.announce()

    def announce(self, **facts):
        offer = {"kernels": {"saxpy": ["library"]}, "accepts_code": True, "clock_fault": ""}
        return self.caller.announce(**offer | facts)

    def claim(self, claim="c"):
        answer = self.caller.post("jobs/claim", worker=self.id, claim=claim)
        return answer.json() if answer.status_code == 200 else None

    def hand_in(self, job_id, overrides, claim="c"):
        body = json.dumps(payload(**{"device": H100, **overrides}))
        route = f"/api/v1/jobs/{job_id}/results/?claim={claim}"
        return self.caller.client.post(route, body, "application/json").status_code

    def finish(self, job_id, claim="c", **more):
        answer = self.caller.post(f"jobs/{job_id}/finish", claim=claim, ending="done", **more)
        return answer.status_code

    def work(self, *runs, **more):
        job_id = self.claim()["id"]
        for overrides in runs:
            assert self.hand_in(job_id, overrides) == 204
        assert self.finish(job_id, **more) == 204
        return job_id


def send(caller, code=CODE, file="my.cu", **order):
    return caller.post("jobs", **{"kernel": "saxpy", "source": {file: code}, **order})


def submit(caller, code=CODE, **order):
    answer = send(caller, code, **order)
    assert answer.status_code in (200, 201), answer.text
    return answer.json()["jobs"][0]["id"]


def confirmed(time_s, **more):
    return metrics(time_s=time_s, worker_time_s=time_s, **more)


def mine(time_s=1, name="my", version="v1", day=1):
    return run(name, day, version, small=confirmed(time_s), large=confirmed(time_s))


def wrong(version="bad", day=2):
    return run("my", day, version, small=confirmed(1), large=FAILED)


def logged_in(name):
    client = Client()
    client.force_login(account_named(name))
    return client
