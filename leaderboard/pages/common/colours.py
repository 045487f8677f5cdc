"""One colour for each implementation of a kernel, on every page and device."""

from collections import defaultdict
from collections.abc import Collection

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
