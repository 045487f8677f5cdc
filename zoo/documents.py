"""Result documents: checking them, and turning them into submissions and back."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from zoo import schema, strict_json
from zoo.errors import InputError, Problem, excerpt, refuse
from zoo.metrics import Metric, is_time, lacks_time_unit, quantity_of
from zoo.results import (
    UNSPECIFIED_TIMING,
    CaseResult,
    Commit,
    Device,
    Implementation,
    Imported,
    Submission,
)
from zoo.units import Hint

Document = dict[str, Any]

MAX_CASES = 20_000
MAX_SAMPLES = 10_000


def read(data: bytes | str) -> Submission:
    """The submission in a JSON text, or an InputError with the path of each fault."""
    return accept(strict_json.loads(data))


def accept(document: Any) -> Submission:
    """Check what strict_json has parsed against the schema and the rules beyond it."""
    refuse(schema.problems("submission", document))
    submission = from_document(document)
    refuse(_unsound(submission))
    return submission


def validate(submission: Submission) -> None:
    """Raise the InputError that the server would answer this submission with."""
    document = to_document(submission)
    strict_json.check(document)
    accept(document)


def from_document(document: Document) -> Submission:
    """Convert a document that is known to be valid, such as a stored one."""
    return Submission(
        schema_version=document["schema_version"],
        kernel_id=document["kernel_id"],
        ran_at=_read_time(document["ran_at"]),
        runner_id=document["runner_id"],
        arch=document["arch"],
        **document["overall"],
        implementation=Implementation(
            **document.get("implementation", {"name": document["runner_id"]})
        ),
        device=Device(**document.get("device", {"name": document["arch"]})),
        commit=Commit(**document.get("commit", {})),
        timing=document.get("timing", UNSPECIFIED_TIMING),
        environment=document.get("environment", {}),
        turns_id=document.get("turns_id"),
        imported=Imported(**document["imported"]) if "imported" in document else None,
        cases=tuple(map(_read_case, document["cases"])),
    )


def to_document(submission: Submission, *, strict: bool = False) -> Document:
    """With `strict`, only the fields of benchmark_output.json."""
    document: Document = {
        "schema_version": submission.schema_version,
        "kernel_id": submission.kernel_id,
        "ran_at": submission.ran_at.astimezone(UTC).isoformat().replace("+00:00", "Z"),
        "runner_id": submission.runner_id,
        "arch": submission.arch,
        "overall": {
            "accept": submission.accept,
            "accept_reason": submission.accept_reason,
            "build_ok": submission.build_ok,
        },
    }
    if not strict:
        document |= _present(
            implementation=_present(**asdict(submission.implementation)),
            device=_present(**asdict(submission.device)),
            commit=_present(**asdict(submission.commit)),
            timing=None if submission.timing == UNSPECIFIED_TIMING else submission.timing,
            environment=dict(submission.environment),
            turns_id=submission.turns_id,
            imported=submission.imported and asdict(submission.imported),
        )
    return document | {"cases": [_write_case(case, strict) for case in submission.cases]}


def dumps(submission: Submission, *, strict: bool = False) -> str:
    """One line of JSON."""
    document = to_document(submission, strict=strict)
    return json.dumps(document, separators=(",", ":"), allow_nan=False)


def digest(submission: Submission) -> str:
    """The same for a repeat of a document, however that is indented or ordered."""
    document = to_document(replace(submission, cases=()))
    if submission.imported and not submission.imported.dated:
        del document["ran_at"]
    hasher = hashlib.sha256(json.dumps(document, sort_keys=True).encode())
    for case in sorted(submission.cases, key=lambda case: case.id):
        written = _write_case(case, strict=False)
        written["metrics"].sort(key=lambda metric: (metric["name"], metric["value"]))
        hasher.update(json.dumps(written, sort_keys=True).encode())
    return hasher.hexdigest()


def _present(**fields: Any) -> Document:
    return {name: value for name, value in fields.items() if value not in (None, {}, [])}


def _read_time(text: str) -> datetime:
    # RFC 3339 allows a leap second and lower case; datetime takes neither.
    plain = re.sub(r"(T\d\d:\d\d):60", r"\1:59", text.upper())
    try:
        return datetime.fromisoformat(plain).astimezone(UTC)
    except (ValueError, OverflowError):
        message = f'"{excerpt(text)}" is not a time between the years 1 and 9999'
        raise InputError(Problem("ran_at", message)) from None


def _read_case(case: Document) -> CaseResult:
    return CaseResult(
        id=case["test_case_id"],
        correctness=case["correctness"],
        accept=case["accept"],
        accept_reason=case["accept_reason"],
        metrics=tuple(map(_read_metric, case["metrics"])),
        error=case["error"],
        **{name: float(value) for name, value in case.get("correctness_detail", {}).items()},
        samples=tuple(map(float, case.get("samples", ()))),
        label=case.get("label"),
        axes=case.get("axes", {}),
        fingerprint=case.get("fingerprint"),
    )


def _read_metric(metric: Mapping[str, Any]) -> Metric:
    return Metric(
        metric["name"],
        float(metric["value"]),
        Hint(metric["hint"]) if "hint" in metric else None,
        metric.get("short_name"),
        metric.get("description"),
    )


def _write_case(case: CaseResult, strict: bool) -> Document:
    detail = _present(max_abs_err=case.max_abs_err, max_rel_err=case.max_rel_err)
    written = {
        "test_case_id": case.id,
        "correctness": case.correctness,
        **_present(correctness_detail=detail),
        "accept": case.accept,
        "accept_reason": case.accept_reason,
        "metrics": [_write_metric(metric, strict) for metric in case.metrics],
        "error": case.error,
    }
    if strict:
        return written
    return written | _present(
        label=case.label,
        axes=dict(case.axes),
        fingerprint=case.fingerprint,
        samples=list(case.samples),
    )


def _write_metric(metric: Metric, strict: bool) -> Document:
    written = {"name": metric.name, "value": metric.value}
    if strict:
        return written
    hint = metric.hint and metric.hint.value
    return written | _present(
        hint=hint, short_name=metric.short_name, description=metric.description
    )


def _unsound(submission: Submission) -> Iterator[Problem]:
    if {".", ".."} & set(submission.kernel_id.split("/")):
        yield Problem("kernel_id", 'may not have "." or ".." as a part')
    if submission.ran_at > datetime.now(UTC) + timedelta(days=1):
        yield Problem("ran_at", "is more than a day ahead; check the runner's clock")
    first_index: dict[str, int] = {}
    for index, case in enumerate(submission.cases):
        path = f"cases[{index}]"
        if case.id in (".", ".."):
            yield Problem(f"{path}.test_case_id", 'may not be "." or ".."')
        if (first := first_index.setdefault(case.id, index)) != index:
            message = f'"{excerpt(case.id)}" is a duplicate of cases[{first}]'
            yield Problem(f"{path}.test_case_id", message)
        for position, metric in enumerate(case.metrics):
            if fault := _metric_fault(metric):
                yield Problem(f"{path}.metrics[{position}].value", fault)


def _metric_fault(metric: Metric) -> str | None:
    if metric.value < 0 and (is_time(metric) or lacks_time_unit(metric)):
        return f"{excerpt(metric.name)} is a negative time"
    if not math.isfinite(quantity_of(metric).value):
        return f"{excerpt(metric.name)} is beyond the range of a double in base units"
    return None
