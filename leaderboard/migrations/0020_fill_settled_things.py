"""Store what release 0bcd2db worked out at every request, and what only the documents say."""

import json
import math
import zlib
from typing import Any

from django.db import migrations
from django.db.models import Count, Max, Min, Q

from leaderboard.models.fields import key_of
from zoo.text import decode

_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}
_FIGURES = ("value", "time_s", "bytes_per_s", "flops_per_s")


def fill_kernels(apps: Any, editor: Any) -> None:
    def rows(model: str) -> Any:
        return apps.get_model("leaderboard", model).objects

    measured = rows("Result").exclude(status__in=["skipped", "failed"])
    measured = measured.exclude(Q(**dict.fromkeys(_FIGURES)))
    for kernel in rows("Kernel").all():
        standing = kernel.submissions.filter(withdrawn_at=None).order_by("pk")
        ids = standing.values_list("pk", flat=True)
        kernel.settled_by_id = next((pk for pk in ids if measured.filter(submission=pk)[:1]), None)
        listed = rows("Entry").filter(board__kernel=kernel, listed=True)
        sizes = {}
        for device in set(listed.values_list("board__device", flat=True)):
            default = _default_board(_followed(kernel, listed.filter(board__device=device)))
            rows("Board").filter(pk=default).update(is_default=True)
            oldest = kernel.boards.filter(device=device, entries__versions__isnull=False)
            own = _shares(_followed(kernel, listed).filter(board__device=device))
            size = max((share["count"] for share in own), default=0)
            sizes[device] = size, -oldest.aggregate(first=Min("pk", default=0))["first"]
        kernel.default_device_id = max(sizes, key=sizes.__getitem__, default=None)
        kernel.save(update_fields=["settled_by", "default_device"])


def _followed(kernel: Any, entries: Any) -> Any:
    """The owner's entries or, if it has none, those of whoever came first."""
    own = entries.filter(account=kernel.owner_id or 0)
    return own if own.exists() else entries.filter(account=entries.earliest("pk").account_id)


def _shares(entries: Any) -> Any:
    shares = entries.values("board").annotate(count=Count("pk"), last=Max("last_run_at"))
    return shares.order_by("-count", "-last", "board")


def _default_board(entries: Any) -> Any:
    """The fullest, but none with an implementation that has since run under another timing."""
    for share in _shares(entries):
        names = entries.filter(board=share["board"]).values("key")
        if not entries.filter(key__in=names, last_run_at__gt=share["last"]).exists():
            return share["board"]
    return None


def fill_runs(apps: Any, editor: Any) -> None:
    documents = apps.get_model("leaderboard", "Document").objects
    runs = apps.get_model("leaderboard", "Submission").objects
    for pk in list(documents.values_list("pk", flat=True)):
        document = documents.select_related("submission").get(pk=pk)
        content = json.loads(decode(zlib.decompress(document.compressed)))
        if imported := content.get("imported"):
            date = "" if imported["dated"] else document.submission.ran_at.isoformat()
            grows = imported["format"] == "github-action-benchmark"
            parts = (
                (imported["format"], content["kernel_id"]) if grows else (imported["sha256"], date)
            )
            runs.filter(pk=pk).update(file_key=key_of(*parts))
        if name := _time_metric(document, content["cases"]):
            documents.filter(pk=pk).update(time_metric=name)


def _time_metric(document: Any, cases: Any) -> str:
    """The bare unit that release 34a2e3e took for the time, if that release stored the run.

    The results still hold that time, unless `rebuild` has since left them with no figure at all.
    An upload that 0bcd2db left so was warned of it.
    """
    was_warned = any("is a bare unit" in warning for warning in document.warnings)
    for case_id, case in zip(document.case_ids, cases, strict=True):
        for metric in case["metrics"]:
            unit_s = _SECONDS.get(metric["name"].strip(" ()[]").lower())
            if not unit_s or metric.get("hint") or was_warned:
                continue
            for result in document.submission.results.filter(case=case_id).values(
                "status", *_FIGURES
            ):
                is_lost = result.pop("status") in ("passed", "unchecked") and not any(
                    result.values()
                )
                if is_lost or math.isclose(result["time_s"] or -1, metric["value"] * unit_s):
                    return str(metric["name"])
    return ""


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0019_settled_things")]

    operations = [
        migrations.RunPython(fill_kernels, migrations.RunPython.noop),
        migrations.RunPython(fill_runs, migrations.RunPython.noop),
    ]
