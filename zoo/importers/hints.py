"""Flags that would make more of an import: rivals that meet, and runs that form a history."""

from collections.abc import Iterator, Sequence

from zoo.errors import excerpt, some_of
from zoo.importers.headings import IMPLEMENTATION_WORDS, heading_of
from zoo.importers.splitting import BENCHMARK, parts_of
from zoo.results import RunResult, Scalar

ONE_HISTORY = (
    "the implementation is named after the file, so the same suite in a file of another name "
    "would be another entry; to make its runs one history, pass --implementation and --kernel, the "
    "same each time, and --commit"
)
ONE_KERNEL = (
    "the kernel is named after the file, so the same table in a file of another name would get "
    "another board; to make its runs one history, pass --kernel, the same each time, and --commit"
)
CHANGING_CASES = (
    "the runs of this history have different cases, and a new kernel is ranked on those of its "
    "first run; to rank it on those of the newest, press Adopt its cases on that run's page, or "
    "give import_results the flag --adopt-cases"
)
_WITHDRAW = ". If this import was stored, withdraw it first, or its cases stay the ranked ones"
_MOST_RIVALS = 20
_NAMING_WORDS = IMPLEMENTATION_WORDS | {"kernel"}


def rival_hints(
    submission: RunResult, is_named_after_file: bool, is_home_made: bool
) -> Iterator[str]:
    """For the only implementation of a file."""
    cases = [parts_of(case) for case in submission.cases]
    for name in dict.fromkeys(name for parts in cases for name in parts):
        heading, values = heading_of(name), [parts[name] for parts in cases if name in parts]
        is_likely = name == BENCHMARK or not _NAMING_WORDS.isdisjoint(heading.words[-1:])
        # People head the column of their rivals as they please: "Step", "Attempt", "Who".
        is_likely |= is_home_made and not heading.is_axis and all(map(_is_name, values))
        if is_likely and (rivals := _rivals(cases, name, is_home_made)):
            part = excerpt(name) if name.isidentifier() else f"'{excerpt(name)}'"
            yield (
                f"{some_of(rivals)} may be rivals, but are in one entry; pass "
                f"--implementation-from {part} to rank them against each other, or pass "
                f"--kernel-from {part} if they are different operations{_WITHDRAW}"
            )
            return
    benchmarks = {str(parts.get(BENCHMARK, "")) for parts in cases}
    if len(benchmarks) == 1 and len(cases[0]) > 1 and (benchmark := benchmarks.pop()):
        is_its_name = submission.implementation.name.casefold() in benchmark.casefold()
        # A profiler's kernel has a whole signature for a name, and a grid of its own.
        if (is_named_after_file or is_its_name) and " " not in benchmark:
            yield (
                f'every case is named after the benchmark "{excerpt(benchmark)}"; if its rivals '
                "have other names, pass --implementation-from benchmark so that their cases match"
                f"{_WITHDRAW}"
            )


def has_changing_cases(submissions: Sequence[RunResult]) -> bool:
    first: dict[tuple[str, str, str], set[str]] = {}
    for run in submissions:
        own = {case.id for case in run.cases}
        if first.setdefault((run.kernel_id, run.implementation.name, run.device.name), own) != own:
            return True
    return False


def _is_name(value: Scalar) -> bool:
    return isinstance(value, str) and value not in ("True", "False")


def _rivals(cases: list[dict[str, Scalar]], name: str, is_home_made: bool) -> list[str]:
    """The values of this part, if the rest of some case's name occurs with at least two."""
    by_rest: dict[frozenset[tuple[str, Scalar]], list[str]] = {}
    for parts in cases:
        if name in parts and (len(parts) > 1 or name != BENCHMARK or is_home_made):
            rest = frozenset(part for part in parts.items() if part[0] != name)
            by_rest.setdefault(rest, []).append(str(parts[name]))
    most = max(by_rest.values(), key=len, default=[])
    is_usual = 2 * sum(len(each) for each in by_rest.values() if len(each) > 1) > len(cases)
    return most if is_usual and len(most) <= _MOST_RIVALS else []
