"""Fill the new columns so that every board stays as it is. `rebuild` then applies the new rules.

The rules for keys are copied here, so that this does the same whatever becomes of the originals.
"""

import json
import re
import uuid
import zlib
from typing import Any

from django.db import migrations
from django.db.models import Exists, F, Max, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from leaderboard.models.fields import key_of

_FACTS = ("kind", "peak_bytes_per_s", "peak_flops_per_s", "properties")


def fill_submissions(apps: Any, editor: Any) -> None:
    submissions = apps.get_model("leaderboard", "Submission").objects
    documents = apps.get_model("leaderboard", "Document").objects
    uploaded: dict[int, dict[str, Any]] = {}
    digests = set()
    columns = ("pk", "device", "commit_id", "digest")
    for pk, device_id, commit, digest in list(submissions.order_by("pk").values_list(*columns)):
        facts = {}
        for compressed in documents.filter(pk=pk).values_list("compressed", flat=True):
            content = json.loads(zlib.decompress(compressed))
            device = content.get("device", {})
            facts = {"arch": content["arch"]} | {f: device[f] for f in _FACTS if device.get(f)}
        uploaded[device_id] = facts | uploaded.get(device_id, {})
        short = commit[:7] if re.fullmatch(r"[0-9a-fA-F]{7,64}", commit) else commit
        submissions.filter(pk=pk).update(
            placed_at=F("ran_at"),
            dated_at=F("ran_at"),
            commit_key=commit and key_of(short),
            device_facts=facts,
            is_copy=digest in digests,
        )
        digests.add(digest)
    for device_id, facts in uploaded.items():
        apps.get_model("leaderboard", "Device").objects.filter(pk=device_id).update(uploaded=facts)
    own = submissions.filter(entry=OuterRef("pk"), branch_key="", withdrawn_at=None)
    latest = Subquery(own.values("entry").annotate(last=Max("ran_at")).values("last"))
    entries = apps.get_model("leaderboard", "Entry").objects
    entries.update(last_run_at=Coalesce(latest, F("last_run_at")))


def fill_versions(apps: Any, editor: Any) -> None:
    """In `recent`, a run's time becomes its place and its date."""
    versions = apps.get_model("leaderboard", "Version").objects
    copies = apps.get_model("leaderboard", "Submission").objects.filter(is_copy=True)
    is_copy = Exists(copies.filter(pk=OuterRef("submission")))
    versions.update(placed_at=F("ran_at"), dated_at=F("ran_at"), is_copy=is_copy)

    def when(time: Any) -> Any:
        return time if isinstance(time, list) else [time, time]

    for pk in list(versions.values_list("pk", flat=True)):
        row = versions.filter(pk=pk)
        row.update(
            stamp=uuid.uuid4().hex,
            recent=[
                [case_id, when(time), [[when(at), *run] for at, *run in good]]
                for case_id, time, good in row.values_list("recent", flat=True).get()
            ],
        )


def fill_choices(apps: Any, editor: Any) -> None:
    """What the first upload cannot have settled, someone chose."""
    results = apps.get_model("leaderboard", "Result").objects
    for kernel in apps.get_model("leaderboard", "Kernel").objects.all():
        runs = kernel.submissions.order_by("pk")
        first = runs.values_list("account", flat=True).first()
        if kernel.owner_id and (kernel.defined or kernel.owner_id != first):
            kernel.owner_is_chosen = True
            kernel.save(update_fields=["owner_is_chosen"])
        measured = results.filter(submission=OuterRef("pk"), value__isnull=False)
        founding = runs.filter(Exists(measured.exclude(status="failed"))).first()
        settled = results.filter(submission=founding).exclude(status="skipped").values("case")
        chosen = Q(state="retired") | Q(in_catalogue=True) | Q(state="ranked")
        if founding and not kernel.defined:
            chosen &= ~Q(state="ranked", pk__in=settled)
        kernel.cases.filter(chosen).update(chosen_state=F("state"), chosen_at=timezone.now())


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0006_untidy_history")]

    # restore_data takes an empty database back, to load an older archive into it.
    operations = [
        migrations.RunPython(fill, migrations.RunPython.noop)
        for fill in (fill_submissions, fill_versions, fill_choices)
    ]
