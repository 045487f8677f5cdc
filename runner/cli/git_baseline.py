"""`--baseline git:REF`: the implementation as it was at that commit."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event

from runner.plan import Plan
from runner.provenance.checkout import check_out
from runner.tuned import with_first_declared
from zoo.errors import InputError, excerpt, some_of

_PREFIX = "git:"


def is_wanted(baseline: str) -> bool:
    return baseline.startswith(_PREFIX) and not Path(baseline).exists()


@contextmanager
def added(plans: Sequence[Plan], baseline: str | None) -> Iterator[Sequence[Plan]]:
    """The plans with that baseline, if it names a commit. Its files last as long as the block."""
    if baseline is None or not is_wanted(baseline):
        yield plans
        return
    # Every device of a run is of one kind, so all have the same entrants.
    entrant, *others = plans[0].entrants
    if others:
        names = some_of([each.name for each in plans[0].entrants])
        raise InputError(
            f"--baseline {excerpt(baseline)} compares one implementation with its earlier self; "
            f"give --implementation with one of {names}"
        )
    with tempfile.TemporaryDirectory(prefix="kernel-zoo-baseline-") as scratch:
        try:
            checkout = check_out(entrant.path, baseline.removeprefix(_PREFIX), Path(scratch))
        except InputError as error:
            raise error.within(f"--baseline {excerpt(baseline)}") from None
        earlier = replace(
            entrant,
            name=f"{entrant.name}-baseline",
            path=(checkout.root / checkout.file).resolve(),
            required=True,
            checkout=checkout,
        )
        # With the same tuned values, or the comparison would be of those and not of the code.
        yield [
            replace(p, baseline=with_first_declared(earlier, [p.entrants[0].tuned], p, Event()))
            for p in plans
        ]
