"""Choosing kernels by their problem set and their names."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from django.http import Http404

from leaderboard.models import Kernel
from leaderboard.rankings.selection import MAX_PATTERN_LENGTH, MAX_PATTERNS
from zoo.errors import InputError, Problem, excerpt, some_of
from zoo.text import natural_key

# In an address, the set of the kernels that belong to none.
NO_SET = "-"


def public_kernels() -> list[Kernel]:
    return sorted(Kernel.objects.public(), key=lambda kernel: (natural_key(kernel.name), kernel.pk))


def set_of(kernel: Kernel) -> str:
    return kernel.set_name or NO_SET


def by_set(kernels: Iterable[Kernel]) -> dict[str, list[Kernel]]:
    """The sets in the order of their names, and last the kernels of none."""
    sets: dict[str, list[Kernel]] = {}
    for kernel in kernels:
        sets.setdefault(set_of(kernel), []).append(kernel)
    return {name: sets[name] for name in sorted(sets, key=lambda n: (n == NO_SET, natural_key(n)))}


def choose_kernels(
    kernels: Sequence[Kernel], set_name: str | None, globs: Sequence[str] = ()
) -> list[Kernel]:
    """Those of the set that match any name or glob. Http404 says what there is instead."""
    if set_name:
        sets = by_set(kernels)
        if set_name not in sets:
            known = some_of([name for name in sets if name != NO_SET]) or "none"
            raise Http404(f'There is no problem set "{excerpt(set_name)}". Sets: {known}.')
        kernels = sets[set_name]
    if not globs:
        return list(kernels)
    names = {kernel.name: kernel.pk for kernel in kernels}
    chosen = {names[glob] for glob in globs if glob in names}
    patterns = [glob for glob in globs if glob not in names]
    if len(patterns) > MAX_PATTERNS or any(len(glob) > MAX_PATTERN_LENGTH for glob in patterns):
        message = f"takes up to {MAX_PATTERNS} patterns of {MAX_PATTERN_LENGTH} characters"
        raise InputError(Problem("kernel", message))
    for glob in patterns:
        found = {pk for name, pk in names.items() if fnmatchcase(name.lower(), glob.lower())}
        # A renamed kernel still answers to its old name.
        found = found or {k.pk for k in Kernel.objects.named(glob) if k.name in names}
        if not found and glob != "*":
            advice = f"Kernels: {some_of(list(names)) or 'none'}."
            if any(glob.lower() in name.lower() for name in names):
                advice = f'For a part of a name, write "*{excerpt(glob)}*".'
            raise Http404(f'No kernel matches "{excerpt(glob)}". {advice}')
        chosen |= found
    return [kernel for kernel in kernels if kernel.pk in chosen]
