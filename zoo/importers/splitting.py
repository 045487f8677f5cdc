"""--implementation-from and --kernel-from: a part of the cases' names parts them into runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from zoo.errors import InputError, excerpt
from zoo.importers.names import name_with_axes, part_name, slug
from zoo.importers.options import Warn
from zoo.importers.tables import keys_of
from zoo.results import CaseResult, RunResult, Scalar

BENCHMARK = "benchmark"
# The columns in which profilers and tables write what the other tools call the benchmark.
_BENCHMARK_COLUMNS = ("name", "kernel name", "operationkind")


def keys_in(flag: str | None) -> list[str]:
    """Several parts are joined by commas."""
    return keys_of([part.strip() for part in (flag or "").split(",") if part.strip()])


def parts_of(case: CaseResult) -> dict[str, Scalar]:
    """The axes, and the benchmark if the case's name has more to it than they say."""
    if BENCHMARK in case.axes:
        return dict(case.axes)
    label = case.label or case.id
    written = " ".join(f"{name}={value}" for name, value in case.axes.items())
    benchmark = label.removesuffix(written).rstrip() if label.endswith(written) else ""
    return {BENCHMARK: benchmark, **case.axes} if benchmark else dict(case.axes)


def split(
    submissions: Sequence[RunResult],
    implementation_from: Sequence[str],
    kernel_from: Sequence[str],
    warn: Warn,
) -> Iterator[tuple[int, RunResult]]:
    """The new runs, each with the position of the one that it came from."""
    known = list({n: None for s in submissions for case in s.cases for n in parts_of(case)})
    for_implementation = [_known(key, known, "implementation") for key in implementation_from]
    for_kernel = [_known(key, known, "kernel") for key in kernel_from]
    implementations = {submission.implementation.name for submission in submissions}
    kernels = {submission.kernel_id for submission in submissions}
    for position, old in enumerate(submissions):
        for (name, kernel), cases in _grouped(old, for_implementation, for_kernel, warn).items():
            name = _under(old.implementation.name, name, len(implementations) > 1)
            kernel = _under(old.kernel_id, kernel, len(kernels) > 1)
            entry = replace(old.implementation, name=name)
            yield position, replace(old, kernel_id=kernel, implementation=entry, cases=tuple(cases))


def _known(key: str, known: list[str], target: str) -> str:
    keys = keys_of(known)
    if key in keys or (key in _BENCHMARK_COLUMNS and BENCHMARK in keys):
        return key if key in keys else BENCHMARK
    parts = excerpt(", ".join(known), 400) or "nothing"
    raise InputError(f'--{target}-from names "{excerpt(key)}", but the cases are named by {parts}')


def _under(own: str, part: str, has_several: bool) -> str:
    """Names that the file itself tells apart stay apart."""
    return f"{own}/{part}" if part and has_several and part != own else part or own


def _grouped(
    submission: RunResult, for_implementation: list[str], for_kernel: list[str], warn: Warn
) -> dict[tuple[str, str], list[CaseResult]]:
    groups: dict[tuple[str, str], list[CaseResult]] = {}
    labels: dict[tuple[str, str, str], str] = {}
    wanted = [*for_implementation, *for_kernel]
    for case in submission.cases:
        parts, label = parts_of(case), case.label or case.id
        names = dict(zip(keys_of(list(parts)), parts, strict=True))
        taken = {k: part_name(names[k], parts.pop(names[k])) for k in {*wanted} if k in names}
        if lacking := next((key for key in wanted if key not in taken), None):
            warn(f'cases without "{excerpt(lacking)}" keep the name that they would have had')
        name = "/".join(taken[key] for key in for_implementation if key in taken)
        kernel = "/".join(_kernel_id(taken[key]) for key in for_kernel if key in taken)
        new = name_with_axes(str(parts.pop(BENCHMARK, "")), parts)
        if taken:
            case = replace(case, id=new.id, label=new.label, axes=new.axes, fingerprint=None)
        if (key := (name, kernel, case.id)) in labels:
            both = f'"{excerpt(labels[key])}" and "{excerpt(label)}"'
            raise InputError(f"{both} would become one case, as no other axis tells them apart")
        labels[key] = label
        groups.setdefault((name, kernel), []).append(case)
    return groups


def _kernel_id(name: str) -> str:
    return slug(name) or name_with_axes(name, {}).id
