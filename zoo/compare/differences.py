"""What differed between two sides besides their results: source, driver, clocks and so on."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from zoo.compare.model import Difference
from zoo.results import UNKNOWN, RunResult
from zoo.software import HOST

_SHORT_HASH = 12
# The runner's name for it, Google Benchmark's, pytest-benchmark's, and the usual one.
_HOST_KEYS = (HOST, "host_name", "node", "hostname")


def differences_between(base: Sequence[RunResult], new: Sequence[RunResult]) -> list[Difference]:
    before, after = (_merged([_identity(run) for run in side]) for side in (base, new))
    texts = [_merged([_source_text(run) for run in side]) for side in (base, new)]
    # A document may hold its source with no hash, or with one that does not cover it.
    if all(texts) and before.get("source") == after.get("source"):
        before, after = before | texts[0], after | texts[1]
    return [
        *changes(before, after),
        *changes(_merged([s.environment for s in base]), _merged([s.environment for s in new])),
    ]


def on_different_machines(base: Sequence[RunResult], new: Sequence[RunResult]) -> bool:
    other_host = _known_to_differ(base, new, lambda run: host_of(run.environment), "")
    return other_host or _known_to_differ(base, new, lambda run: run.device.name, UNKNOWN)


def of_different_problems(base: Sequence[RunResult], new: Sequence[RunResult]) -> bool:
    return _known_to_differ(base, new, lambda run: run.problem_hash, None)


def _known_to_differ(
    base: Sequence[RunResult],
    new: Sequence[RunResult],
    fact_of: Callable[[RunResult], str | None],
    unknown: str | None,
) -> bool:
    """By what both sides record. A side that names nothing is not known to differ."""
    before, after = (set(map(fact_of, side)) - {unknown} for side in (base, new))
    return bool(before and after and before != after)


def host_of(environment: Mapping[str, str]) -> str:
    return next(filter(None, map(environment.get, _HOST_KEYS)), "")


def changes(base: Mapping[str, str], new: Mapping[str, str]) -> list[Difference]:
    return [
        Difference(name, base.get(name), new.get(name))
        for name in {**base, **new}
        if base.get(name) != new.get(name)
    ]


def _identity(submission: RunResult) -> dict[str, str]:
    commit, implementation = submission.commit, submission.implementation
    facts = {
        "implementation": implementation.name,
        "source": (implementation.source_hash or "")[:_SHORT_HASH],
        "commit": (commit.id or "")[:_SHORT_HASH] + (" (uncommitted changes)" * bool(commit.dirty)),
        "branch": commit.branch,
        "device": submission.device.name,
        "timing": submission.timing,
        "problem": submission.problem_hash,
    }
    return {name: value.strip() for name, value in facts.items() if value}


def _source_text(run: RunResult) -> dict[str, str]:
    """The names of the files play no part, as they play none in the runner's hash."""
    if not (texts := sorted(run.implementation.source.values())):
        return {}
    return {"source": hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:_SHORT_HASH]}


def _merged(runs: Sequence[Mapping[str, str]]) -> dict[str, str]:
    values: dict[str, set[str]] = defaultdict(set)
    for facts in runs:
        for name, value in facts.items():
            values[name].add(value)
    return {name: ", ".join(sorted(found)) for name, found in values.items()}
