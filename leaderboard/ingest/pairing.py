"""Holding a run's samples against those of the baseline that it took turns with."""

import numpy as np

from leaderboard.models import Document, Kernel, Pairing, Submission
from leaderboard.rankings.turns import ran_beside
from zoo.compare.default_rule import estimates, gain_of
from zoo.compare.model import Evidence
from zoo.stats.ties import UNKNOWN_NOISE

# An upload holds its kernel's lock, and any number of documents can claim to be of one run.
_MOST_PARTNERS = 32


def pair(kernel: Kernel, run: Submission) -> None:
    """The two documents may arrive in either order."""
    if not (run.turns_key and (names := list(kernel.baselines.values()))):
        return
    together = Submission.objects.filter(turns_key=run.turns_key, entry__board=run.entry.board_id)
    others = together.exclude(entry=run.entry_id).order_by("pk")
    pairs = [(run, other) for other in others.filter(entry__implementation__in=names)]
    if run.entry.implementation in names:
        pairs += [(other, run) for other in others]
    for own, baseline in [each for each in pairs if ran_beside(*each)][-_MOST_PARTNERS:]:
        found = {"baseline": baseline, "packed": _compare(own.document, baseline.document)}
        Pairing.objects.update_or_create(submission=own, defaults=found)


def _compare(document: Document, baseline: Document) -> bytes:
    run, base = document.read(), baseline.read()
    bases, shown = dict(zip(baseline.case_ids, base.cases, strict=True)), estimates(base, run)
    rows = []
    for case_id, case in zip(document.case_ids, run.cases, strict=True):
        if (theirs := bases.get(case_id)) and (estimate := shown.get(case.id)):
            # Two bare times bound nothing. The board judges them by its repeated runs.
            is_bare = estimate.evidence is Evidence.SINGLE
            gain = gain_of(theirs.time_s or 1, case.time_s or 1, None if is_bare else estimate)
            rows.append((case_id, *gain, UNKNOWN_NOISE if theirs.noise is None else theirs.noise))
    return np.array(rows, "<f8").tobytes()
