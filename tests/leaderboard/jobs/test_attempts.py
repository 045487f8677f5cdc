import pytest

from leaderboard.jobs.models import MAX_LOG_LENGTH
from zoo.fleet import queue_of


def beat(caller, job_id, text="first", **report):
    return caller.post(f"jobs/{job_id}/heartbeat", claim=text, **report).status_code


def finish(caller, job_id, text="first", ending="done", **report):
    return caller.post(f"jobs/{job_id}/finish", claim=text, ending=ending, **report).status_code


def test_one_claim_wins_and_may_be_repeated(caller):
    job_id = caller.start()

    assert caller.claim("first") == job_id
    assert caller.claim("second") is None
    assert caller.job(job_id)["attempts"] == 1


def test_a_claim_needs_ones_own_worker_of_the_right_model(caller, stranger):
    job_id = caller.queue()

    assert caller.claim("x", caller.announce("b", "A100")) is None
    assert stranger.post("jobs/claim", worker=caller.announce(), claim="x").status_code == 400
    assert caller.job(job_id)["state"] == "queued"


def test_heartbeats_keep_the_lease_and_carry_progress(caller, wait):
    job_id = caller.start()
    for done in range(3):
        wait(40)
        assert beat(caller, job_id, cases_done=done, cases_total=5) == 204

    job = caller.job(job_id)
    assert (job["state"], job["cases_done"], job["cases_total"]) == ("running", 2, 5)
    assert "silent" not in job["log"]


def test_lines_that_are_sent_again_are_logged_once(caller):
    job_id = caller.start()
    beat(caller, job_id, lines=["a", "b"])
    beat(caller, job_id, lines=["a", "b", "c"])
    beat(caller, job_id, lines=["a"])
    beat(caller, job_id, first_line=3, lines=["  d"])

    assert caller.job(job_id)["log"].splitlines()[1:] == ["a", "b", "c", "  d"]


def test_the_log_keeps_its_end(caller):
    job_id = caller.start()
    beat(caller, job_id, lines=["é" * 1000] * 100)
    beat(caller, job_id, first_line=100, lines=["the last"])

    log = caller.job(job_id)["log"]
    assert (len(log), log[-11:]) == (MAX_LOG_LENGTH, "é\nthe last\n")


def test_finishing_is_safe_to_repeat_and_final(caller):
    job_id = caller.start()
    assert finish(caller, job_id, summary="All well.") == 204
    job = caller.job(job_id)

    assert finish(caller, job_id, summary="Again.") == 204
    assert (finish(caller, job_id, ending="failed"), beat(caller, job_id)) == (409, 409)
    assert caller.claim("first") is None
    assert caller.post(f"jobs/{job_id}/cancel").json()["state"] == "done"
    assert caller.job(job_id) == job
    assert (job["state"], job["summary"]) == ("done", "All well.")


def test_a_worker_whose_lease_was_lost_cannot_touch_the_new_attempt(caller, stranger, wait):
    job_id = caller.start()
    wait(61)
    assert caller.claim("second") == job_id
    job = caller.job(job_id)

    assert beat(caller, job_id, "first", lines=["late"]) == 409
    assert [finish(caller, job_id, "first", end) for end in ("done", "interrupted")] == [409, 409]
    assert finish(stranger, job_id, "second") == 409
    assert caller.job(job_id) == job


def test_a_lapsed_lease_that_nobody_took_is_taken_up_again(caller, wait):
    job_id = caller.start()
    wait(61)
    assert caller.job(job_id)["state"] == "queued"

    assert beat(caller, job_id) == 204
    assert (caller.job(job_id)["state"], caller.job(job_id)["attempts"]) == ("running", 1)


def test_a_job_fails_once_its_attempts_are_spent(caller, wait, sent):
    job_id = caller.queue()
    for attempt in range(3):
        assert caller.claim(f"attempt{attempt}") == job_id
        wait(61)

    job = caller.job(job_id)
    assert (job["state"], job["summary"]) == ("failed", "The worker went silent in attempt 3 of 3.")
    assert sent == [(queue_of("H100"), [job_id])] * 3
    assert finish(caller, job_id, "attempt2", "failed") == 409


def test_an_interrupted_attempt_is_not_counted(caller, wait, sent):
    job_id = caller.start()
    assert finish(caller, job_id, ending="interrupted") == 204
    finish(caller, job_id, ending="interrupted")
    wait(0)

    assert (caller.job(job_id)["state"], caller.job(job_id)["attempts"]) == ("queued", 0)
    assert (len(sent), beat(caller, job_id)) == (2, 409)


def test_a_message_is_sent_again_only_while_a_worker_for_it_is_idle(caller, wait, sent):
    running = caller.start()
    oldest, _, _ = caller.queue(), caller.queue(stale=True), caller.queue(device="A100")
    sent.clear()
    wait(20)
    assert sent == []

    finish(caller, running)
    wait(0)
    assert sent == [(queue_of("H100"), [oldest])]


def test_a_cancelled_job_stops_its_worker_and_is_never_claimed(caller, wait):
    running, waiting = caller.start(), caller.queue()
    for job_id in (running, waiting):
        assert caller.post(f"jobs/{job_id}/cancel").json()["summary"] == "Cancelled by local."
    wait(61)

    assert (beat(caller, running), finish(caller, running)) == (409, 409)
    assert caller.claim("late") is None
    assert {caller.job(job_id)["state"] for job_id in (running, waiting)} == {"cancelled"}


def test_only_its_owner_its_workers_owner_and_admins_cancel_a_job(caller, stranger):
    theirs = stranger.queue(stale=True)
    assert stranger.post(f"jobs/{caller.queue()}/cancel").status_code == 403

    assert caller.claim("first") == theirs
    assert caller.post(f"jobs/{theirs}/cancel").status_code == 200


@pytest.mark.parametrize(
    "report",
    [{"cases_done": -1}, {"first_line": 2**40}, {"lines": ["x" * 1001]}, {"lines": ["\0"]}],
)
def test_a_bad_report_is_refused(caller, report):
    assert beat(caller, caller.start(), **report) == 400
