"""What an import found, in words."""

from collections import Counter
from collections.abc import Iterable

from zoo.errors import excerpt
from zoo.importers.columns import ColumnReading
from zoo.results import RunResult, Status


def describe_columns(columns: Iterable[ColumnReading]) -> list[str]:
    """A line for each role, such as "columns M, N, K: axis"."""
    by_role: dict[str, list[str]] = {}
    for column in columns:
        by_role.setdefault(column.role, []).append(excerpt(column.header) or "without a name")
    return [
        f"{'column' if len(names) == 1 else 'columns'} {', '.join(names)}: {role}"
        for role, names in by_role.items()
    ]


def describe(submission: RunResult) -> str:
    """Such as "kernel scan, implementation cub, device NVIDIA H100: 36 cases, 2 skipped"."""
    statuses = Counter(case.status for case in submission.cases)
    total = len(submission.cases)
    counts = [f"{total:,} {'case' if total == 1 else 'cases'}"]
    counts += [f"{statuses[s]:,} {s}" for s in (Status.SKIPPED, Status.FAILED) if statuses[s]]
    return (
        f"kernel {excerpt(submission.kernel_id)}, "
        f"implementation {excerpt(submission.implementation.name)}, "
        f"device {excerpt(submission.device.name)}: {', '.join(counts)}"
    )
