"""The kernels whose problem would pass wrong answers too."""

from collections.abc import Sequence
from functools import partial

from leaderboard.models import Board, Kernel, Submission
from leaderboard.rankings.loading import load_candidates, load_cases
from leaderboard.rankings.ranking import rank_loaded, rank_widest


def why_they_cannot_tell(kernels: Sequence[Kernel]) -> dict[int, str]:
    """By kernel id: the cause that its folder states, or else that its latest such run found.

    Any account can upload a run, so that counts only while no entry of the kernel holds a rank.
    """
    stated = {kernel.pk: kernel.cannot_tell for kernel in kernels if kernel.cannot_tell}
    runs = Submission.objects.active().exclude(cannot_tell="").filter(mismatch="", branch_key="")
    others = {kernel.pk for kernel in kernels}.difference(stated)
    rows = sorted(runs.values_list("pk", "kernel", "cannot_tell"))
    if found := {kernel_id: why for _, kernel_id, why in rows if kernel_id in others}:
        boards = Board.objects.filter(kernel__in=found).select_related("kernel", "device")
        cases, candidates = load_cases(found), load_candidates([board.pk for board in boards])
        for board in boards:
            rank_on = partial(rank_loaded, board, cases[board.kernel_id], candidates[board.pk], ())
            if rank_widest(rank_on(), rank_on)[1].ranked:
                found.pop(board.kernel_id, None)
    return stated | found


def set_aside(kernels: Sequence[Kernel]) -> tuple[list[Kernel], dict[str, str]]:
    """Those that count in the standings, and by name why each of the others does not."""
    causes = why_they_cannot_tell(kernels)
    aside = {kernel.name: causes[kernel.pk] for kernel in kernels if kernel.pk in causes}
    return [kernel for kernel in kernels if kernel.pk not in causes], aside
