"""Fill the new columns from the kernel folders, the documents and the stored rows."""

import json
import math
import zlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.db import migrations
from django.db.models import Count, Max, Min, Q

from leaderboard.models.fields import key_of
from zoo.catalog import kernel_path, load_kernel
from zoo.errors import InputError, first_line
from zoo.text import decode

_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}
_FIGURES = ("value", "time_s", "bytes_per_s", "flops_per_s")
_REASON = 5  # Its place in a cell of a version.


def record_problems(apps: Any, editor: Any) -> None:
    """Runs with no hash count as checked against each folder as it stands now.

    A folder that cannot be read now is recorded when the server first reads it.
    """
    kernels = apps.get_model("leaderboard", "Kernel").objects
    for kernel in kernels.filter(defined=True):
        with suppress(InputError, OSError, RecursionError):
            path = _folder_of(kernel)
            if path and (problem_hash := (folder := load_kernel(path)).problem_hash()):
                kernel.problem_versions.create(hash=problem_hash, terms=folder.problem_terms())
                kernels.filter(pk=kernel.pk).update(problem_hash=problem_hash)


def _folder_of(kernel: Any) -> Path | None:
    """This command may lack the server's ZOO_KERNEL_PATH, so a bundled folder comes last."""
    paths = filter(None, [kernel_path(kernel.name), kernel.folder and Path(kernel.folder)])
    found = [path for path in paths if (path / "kernel.toml").exists()]
    return min(found, key=lambda path: path.parent.match("zoo/kernels"), default=None)


def fill_runs(apps: Any, editor: Any) -> None:
    """The server derives again the outdated ones, which the present rules may read otherwise."""
    documents = apps.get_model("leaderboard", "Document").objects
    runs = apps.get_model("leaderboard", "Submission").objects
    for pk in list(documents.values_list("pk", flat=True)):
        document = documents.select_related("submission").get(pk=pk)
        run, content = document.submission, json.loads(decode(zlib.decompress(document.compressed)))
        metrics = [metric for case in content["cases"] for metric in case["metrics"]]
        floor_s = max((m["value"] for m in metrics if m["name"] == "floor_s"), default=0)
        is_under_floor = floor_s > 0 and run.results.filter(time_s__lt=floor_s / 10).exists()
        is_alone = any(metric["name"] == "measured_alone" for metric in metrics)
        has_memory = any(metric["name"] == "peak_bytes" for metric in metrics)
        turns_id = None if is_alone else content.get("turns_id")
        runs.filter(pk=pk).update(
            is_outdated=is_under_floor or has_memory or run.held_count > 0,
            turns_key=key_of(turns_id) if turns_id else "",
            file_key=_file_key(run, content),
        )
        if name := _time_metric(document, content["cases"]):
            documents.filter(pk=pk).update(time_metric=name)


def _file_key(run: Any, content: Any) -> str:
    if not (imported := content.get("imported")):
        return ""
    if imported["format"] == "github-action-benchmark":
        return key_of(imported["format"], content["kernel_id"])
    return key_of(imported["sha256"], "" if imported["dated"] else run.ran_at.isoformat())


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


def cut_reasons(apps: Any, editor: Any) -> None:
    """Anyone may read a reason, so it keeps no log, which quotes source. Documents have those."""
    results = apps.get_model("leaderboard", "Result").objects.filter(reason__contains="\n")
    for pk, reason in list(results.values_list("pk", "reason")):
        results.filter(pk=pk).update(reason=first_line(reason))


def fill_versions(apps: Any, editor: Any) -> None:
    """Of each case's recent runs, which `run_ids` holds under its old name, only the ids stay."""
    runs = apps.get_model("leaderboard", "Submission").objects.values_list("entry", "source_hash")
    firsts = {(entry, source): at for entry, source, at in runs.annotate(Min("placed_at"))}
    versions = apps.get_model("leaderboard", "Version").objects
    for pk in list(versions.values_list("pk", flat=True)):
        version = versions.get(pk=pk)
        ids = {run_id for _, _, good in version.run_ids for _, run_id, *_ in good}
        version.run_ids = sorted(ids | {run_id for run_id, *_ in version.cells})
        version.first_placed_at = firsts[version.entry_id, version.source_hash]
        for cell in version.cells:
            cell[_REASON] = first_line(cell[_REASON])
        version.save()


def list_recent_runs(apps: Any, editor: Any) -> None:
    """The way back: for each case, when it last ran and its last five runs that count."""
    runs = apps.get_model("leaderboard", "Submission").objects
    for version in apps.get_model("leaderboard", "Version").objects.all():
        when, good = {}, defaultdict(list)
        for run in runs.filter(pk__in=version.run_ids):
            when[run.pk] = [run.placed_at.timestamp(), run.dated_at.timestamp()]
            for r in run.results.filter(counts=True):
                good[r.case_id].append([when[run.pk], run.pk, r.value, r.noise, r.bytes_per_s])
        latest = {case_id: run_id for run_id, _, _, _, _, _, case_id, *_ in version.cells}
        version.run_ids = [[case, when[pk], sorted(good[case])[-5:]] for case, pk in latest.items()]
        version.cells = [cell[:11] for cell in version.cells]
        version.save()


def fill_defaults(apps: Any, editor: Any) -> None:
    """What release 0bcd2db worked out at every request."""

    def rows(model: str) -> Any:
        return apps.get_model("leaderboard", model).objects

    measured = rows("Result").exclude(status__in=["skipped", "failed"])
    measured = measured.exclude(Q(**dict.fromkeys(_FIGURES)))
    for kernel in rows("Kernel").all():
        active = kernel.submissions.filter(withdrawn_at=None).order_by("pk")
        ids = active.values_list("pk", flat=True)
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


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0013_problems_and_turns")]

    operations = [
        migrations.RunPython(record_problems, migrations.RunPython.noop),
        migrations.RunPython(fill_runs, migrations.RunPython.noop),
        migrations.RunPython(cut_reasons, migrations.RunPython.noop),
        migrations.RunPython(fill_versions, list_recent_runs),
        migrations.RunPython(fill_defaults, migrations.RunPython.noop),
    ]
