"""Give each run of submitted code its job's files, and make it self-reported.

The earlier check let any submitted code halve its time. So a run stays verified only where a job
shows that it was of the kernel's own code. The server then derives the others' ranks again.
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
            job.verified, job.placement = False, job.placement and job.placement | {"doubt": DOUBT}
            if job.summary.endswith(" Verified."):
                job.summary = f"{job.summary.removesuffix('Verified.')}Not verified: {DOUBT}."
            job.save(update_fields=["verified", "placement", "summary"])
    # Those whose job has been deleted.
    for pk in unconfirmed:
        runs.filter(pk=pk).update(verified=False, is_outdated=True)
    versions = apps.get_model("leaderboard", "Version").objects
    versions.filter(verified=True, submission__verified=False).update(verified=False)


def count_failures(apps: Any, editor: Any) -> None:
    jobs = apps.get_model("jobs", "Job").objects
    for pk in list(jobs.values_list("pk", flat=True)):
        row = jobs.filter(pk=pk)
        row.update(failed_count=sum(c["status"] == "failed" for c in row.only("cases").get().cases))


class Migration(migrations.Migration):
    dependencies = [("jobs", "0003_outcomes"), ("leaderboard", "0014_fill_problems_and_turns")]

    operations = [
        migrations.RunPython(demote, migrations.RunPython.noop),
        migrations.RunPython(count_failures, migrations.RunPython.noop),
    ]
