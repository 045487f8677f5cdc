"""One colour for each implementation of a kernel, on every page and device."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

from django.db.models import Min

from leaderboard.models import Entry

# The classes c0 to c9 of static/css/colours.css.
PALETTE_SIZE = 10


def load_colours(kernel_ids: Collection[int]) -> dict[int, dict[str, int]]:
    """By kernel and name. Colours are dealt in order of first upload, so none ever changes."""
    names = (
        Entry.objects.filter(board__kernel__in=kernel_ids)
        .values_list("board__kernel_id", "implementation")
        .annotate(first=Min("pk"))
        .order_by("first")
    )
    colours: dict[int, dict[str, int]] = defaultdict(dict)
    for kernel_id, name, _ in names:
        dealt = colours[kernel_id]
        dealt[name] = len(dealt) % PALETTE_SIZE
    return colours


def colours_across(kernels: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """For many kernels at once: the colour that a name has on most, unless another has taken it."""
    votes: dict[str, Counter[int]] = defaultdict(Counter)
    for dealt in kernels:
        for name, colour in dealt.items():
            votes[name][colour] += 1
    colours: dict[str, int] = {}
    free: list[int] = []
    for name in sorted(votes, key=lambda name: -max(votes[name].values())):
        free = free or list(range(PALETTE_SIZE))
        colours[name] = max(free, key=votes[name].__getitem__)
        free.remove(colours[name])
    return colours
