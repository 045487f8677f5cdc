"""Result documents for tests: sound by default, with overrides for what a test is about."""

from zoo import documents


def case_payload(test_case_id="small", time_s=1e-3, **overrides):
    return {
        "test_case_id": test_case_id,
        "correctness": "passed",
        "accept": True,
        "accept_reason": "ok",
        "metrics": [{"name": "time_s", "value": time_s}],
        "error": None,
        **overrides,
    }


def payload(**overrides):
    return {
        "schema_version": "1",
        "kernel_id": "saxpy",
        "ran_at": "2026-01-02T03:04:05Z",
        "runner_id": "script",
        "arch": "sm_90",
        "overall": {"accept": True, "accept_reason": "ok", "build_ok": True},
        "cases": [case_payload()],
        **overrides,
    }


def submission(**overrides):
    return documents.accept(payload(**overrides))
