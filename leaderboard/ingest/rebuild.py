"""Deriving a locked kernel's rows anew from what was uploaded. Submissions keep their ids."""

from dataclasses import replace

from leaderboard.ingest import entries
from leaderboard.ingest.case_matching import known_cases
from leaderboard.ingest.measurements import measure
from leaderboard.ingest.result_rows import derive_rows, insert_results, tally
from leaderboard.ingest.versions import rebuild_entry, software_key
from leaderboard.models import Document, Entry, Kernel, Result, Submission
from leaderboard.series.stretches import discard_from


def derive_again(kernel: Kernel) -> int:
    """Results and standings from the documents. Returns how many there are."""
    submission_ids = list(kernel.submissions.order_by("pk").values_list("pk", flat=True))
    cases = {case.id: case for case in known_cases(kernel)}
    for submission_id in submission_ids:
        document = Document.objects.select_related("submission__device").get(pk=submission_id)
        uploaded = document.read()
        rows = derive_rows(
            kernel,
            replace(uploaded, cases=()),
            entries.peak_bytes_per_s(document.submission.device),
            [measure(case) for case in uploaded.cases],
            [cases[case_id] for case_id in document.case_ids],
        )
        Result.objects.filter(submission=submission_id).delete()
        insert_results(submission_id, rows)
        Submission.objects.filter(pk=submission_id).update(
            software_key=software_key(uploaded.environment), **tally(rows)
        )
    file_again(kernel)
    return len(submission_ids)


def file_again(kernel: Kernel) -> None:
    """Standings from the results, after an alias or the default branch has changed."""
    submissions = Submission.objects.filter(kernel=kernel)
    for branch in set(submissions.values_list("branch", flat=True).distinct()):
        submissions.filter(branch=branch).update(branch_key=kernel.branch_key_of(branch))
    pairs = {
        (entry, device): pk
        for pk, entry, device in submissions.values_list("pk", "entry", "device")
    }
    for (entry_id, device_id), example_id in pairs.items():
        example = Submission.objects.select_related("device", "account", "entry__board").get(
            pk=example_id
        )
        old = example.entry
        new = entries.file_entry(
            kernel, example.device, old.board.timing, example.account, old.implementation
        )
        if new != old:
            submissions.filter(entry=entry_id, device=device_id).update(entry=new)
    for entry in Entry.objects.filter(board__kernel=kernel):
        entries.mark_changed(entry, listed=rebuild_entry(entry))
    for board_id in kernel.boards.values_list("pk", flat=True):
        discard_from(board_id)
