"""Long names, cut so that they still differ."""

from collections import defaultdict
from collections.abc import Iterable
from os.path import commonprefix


def shorten(name: str, width: int) -> str:
    """Names tend to differ at their ends, so the middle goes."""
    half = width // 2
    return name if len(name) <= width else f"{name[:half]}…{name[half + 1 - width :]}"


def shorten_apart(names: Iterable[str], width: int) -> dict[str, str]:
    """By name. Those that would look alike also keep the place where they first differ."""
    short = {name: shorten(name, width) for name in names}
    alike = defaultdict(list)
    for name, text in short.items():
        alike[text].append(name)
    for group in (group for group in alike.values() if group[1:]):
        start = len(commonprefix(group)) - width // 6  # noqa: RUF071 - they are no paths
        rests = shorten_apart([name[start:] for name in group], width)
        short |= {name: f"{name[: width // 4]}…{rests[name[start:]]}" for name in group}
    return short
