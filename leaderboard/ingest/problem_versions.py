"""Which runs were checked against the kernel's folder as it is now. The caller holds its lock.

Each `problem_hash` that the server's folder has had is a ProblemVersion. The present one accepts
the hashes that the owner has named, and those whose terms agree with its own wherever both have
one, as after new cases were added with their tolerance. A run under any other hash is a *mismatch*.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from django.db.models import Count, Max

from leaderboard.ingest.kernel_folders import has_reference
from leaderboard.ingest.rebuild import derive_some
from leaderboard.models import Kernel, Mismatch, ProblemVersion
from zoo.catalog import KernelFolder
from zoo.errors import InputError, excerpt
from zoo.results import OWN_RUNNER_ID, RunResult

_MOST_DESCRIBED = 50


@dataclass(frozen=True)
class Hashes:
    # Those that the server's folder has had, oldest first.
    known: list[str]
    accepted: set[str]
    # If not, the server has no folder to hold runs to, and their hashes only keep them apart.
    are_binding: bool

    def columns(self, problem_hash: str) -> dict[str, str]:
        """Those of a submission that was checked against it."""
        key = "" if problem_hash in self.accepted else problem_hash
        mismatch = Mismatch.EARLIER if key in self.known else Mismatch.OTHER
        return {"problem_key": key, "mismatch": mismatch if key and self.are_binding else ""}


def read_hashes(kernel: Kernel) -> Hashes:
    versions = list(kernel.problem_versions.order_by("pk")) if kernel.problem_hash else []
    named = [kernel.problem_hash] if kernel.problem_hash else []
    accepted = set(named)
    for each in named:
        for version in _alike(each, versions):
            accepted |= {version.hash, *version.accepts}
            named += [other for other in version.accepts if other not in named]
    known = [version.hash for version in versions]
    return Hashes(known, accepted, bool(known) and has_reference(kernel))


def _alike(problem_hash: str, versions: Collection[ProblemVersion]) -> Iterable[ProblemVersion]:
    for own in (version.terms for version in versions if version.hash == problem_hash):
        for other in versions:
            if all(own[name] == other.terms[name] for name in own.keys() & other.terms.keys()):
                yield other


def columns_of(kernel: Kernel, head: RunResult) -> dict[str, str]:
    """Those of a new submission. Earlier releases of our own runner wrote no hash."""
    own = head.problem_hash or ""
    if own == kernel.problem_hash or not (own or head.runner_id == OWN_RUNNER_ID):
        return {"problem_hash": own, "problem_key": "", "mismatch": ""}
    hashes = read_hashes(kernel)
    own = own or hashes.known[0]
    return {"problem_hash": own, **hashes.columns(own)}


def record(kernel: Kernel, folder: KernelFolder) -> None:
    """A folder that has lost its reference keeps the hash that it had."""
    if problem_hash := folder.problem_hash():
        version, _ = kernel.problem_versions.get_or_create(hash=problem_hash)
        version.terms |= folder.problem_terms()
        version.save()
        kernel.problem_hash = problem_hash
        kernel.save(update_fields=["problem_hash"])


def judge_runs(kernel: Kernel) -> None:
    """After the folder, or what it accepts, has changed."""
    hashes, runs = read_hashes(kernel), kernel.submissions
    if hashes.known:
        runs.filter(runner_id=OWN_RUNNER_ID, problem_hash="").update(problem_hash=hashes.known[0])
    changed: list[int] = []
    for problem_hash in set(runs.exclude(problem_hash="").values_list("problem_hash", flat=True)):
        columns = hashes.columns(problem_hash)
        outdated = runs.filter(problem_hash=problem_hash).exclude(**columns)
        changed += outdated.values_list("pk", flat=True)
        outdated.update(**columns)
    derive_some(kernel, changed)


def accept(kernel: Kernel, problem_hash: str) -> None:
    """Count its runs as checked against the folder as it is now."""
    if problem_hash in _binding_hashes(kernel).accepted:
        raise InputError(f"Runs under {excerpt(problem_hash)} count already.")
    if not kernel.submissions.filter(problem_hash=problem_hash).exclude(problem_hash="").exists():
        raise InputError(f'No run of this kernel has the hash "{excerpt(problem_hash)}".')
    present = kernel.problem_versions.get(hash=kernel.problem_hash)
    present.accepts.append(problem_hash)
    present.save()
    judge_runs(kernel)


def take_back(kernel: Kernel, problem_hash: str) -> None:
    accepted = _binding_hashes(kernel).accepted
    if problem_hash not in accepted:
        raise InputError(f'"{excerpt(problem_hash)}" is not accepted.')
    for version in kernel.problem_versions.filter(hash__in=accepted):
        version.accepts = [other for other in version.accepts if other != problem_hash]
        version.save()
    if problem_hash in read_hashes(kernel).accepted:
        raise InputError(
            f"{problem_hash} counts by itself: it has the reference and tolerances of the folder, "
            "or of another accepted hash."
        )
    judge_runs(kernel)


def _binding_hashes(kernel: Kernel) -> Hashes:
    if not (hashes := read_hashes(kernel)).are_binding:
        raise InputError(f"The server has no reference for {excerpt(kernel.name)}.")
    return hashes


def describe(kernel: Kernel) -> dict[str, str]:
    """A line for each hash that runs have: the latest first, and the server's own before others."""
    hashes = read_hashes(kernel)
    runs = kernel.submissions.active().exclude(problem_hash="").values_list("problem_hash")
    found = runs.annotate(count=Count("pk"), last=Max("received_at")).order_by("-last")
    lines = {}
    for each, count, last in sorted(found, key=lambda row: row[0] not in hashes.known)[
        :_MOST_DESCRIBED
    ]:
        state = "an earlier folder" if each in hashes.known else "never the server's folder"
        if each in hashes.accepted:
            state = "the folder as it is" if each == kernel.problem_hash else "accepted"
        lines[each] = f"{excerpt(each)}: {state} (runs: {count:,}, last on {last.date()})"
    return lines
