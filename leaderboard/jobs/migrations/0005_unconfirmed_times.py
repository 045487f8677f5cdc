"""Give each run of submitted code its job's files, and make it self-reported.

The earlier check let any submitted code halve its time. So a run stays verified only where a job
shows that it was of the kernel's own code. The server then derives the others' standings again.
"""

from typing import Any

from django.db import migrations

DOUBT = "it was measured before workers confirmed times with their own clock"


def demote(apps: Any, editor: Any) -> None:
    jobs = apps.get_model("jobs", "Job").objects
    runs = apps.get_model("leaderboard", "Submission").objects
    documents = apps.get_model("leaderboard", "Document").objects
    unconfirmed = set(runs.filter(verified=True).values_list("pk", flat=True))
    for pk in list(jobs.filter(is_check=False).values_list("pk", flat=True)):
        job = jobs.defer("log", "cases").get(pk=pk)
        unconfirmed -= set(job.submission_ids)
        if not job.entry:
            continue
        own = runs.filter(pk__in=job.submission_ids, entry__implementation=job.name)
        own.update(verified=False, entry_file=job.entry, is_outdated=True)
        documents.filter(submission__in=own).update(submitted_files=job.source)
        if job.verified:
            job.verified, job.standing = False, job.standing and job.standing | {"doubt": DOUBT}
            if job.summary.endswith(" Verified."):
                job.summary = f"{job.summary.removesuffix('Verified.')}Not verified: {DOUBT}."
            job.save(update_fields=["verified", "standing", "summary"])
    # Those whose job has been deleted.
    for pk in unconfirmed:
        runs.filter(pk=pk).update(verified=False, is_outdated=True)
    versions = apps.get_model("leaderboard", "Version").objects
    versions.filter(verified=True, submission__verified=False).update(verified=False)


class Migration(migrations.Migration):
    dependencies = [("jobs", "0004_named_jobs_wait_once"), ("leaderboard", "0015_submitted_code")]

    operations = [migrations.RunPython(demote, migrations.RunPython.noop)]
