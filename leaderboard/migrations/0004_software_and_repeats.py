"""Tell versions apart by their software, and give each board a place for its repeated runs.

The rules for keys are copied here, so that this does the same whatever becomes of the originals.
"""

from collections import defaultdict
from itertools import chain
from typing import Any

from django.db import migrations, models

from leaderboard.models.fields import DerivedJson, key_of

_SOFTWARE = {
    *("numpy", "scipy", "onnxruntime", "numba", "cupy", "torch", "torchvision", "triton"),
    *("libraries", "imported_code", "python", "compiler", "nvcc", "nvrtc"),
    *("cuda", "cuda_runtime", "cublas", "cudnn"),
}


def _software_key(environment: dict[str, str]) -> str:
    software = [
        (name, value)
        for name, value in sorted(environment.items())
        if name.lower() in _SOFTWARE or name.lower().endswith(("driver", "version"))
    ]
    return key_of(*chain.from_iterable(software)) if software else ""


def fill_software_keys(apps: Any, editor: Any) -> None:
    """So that the next run of a stored version joins it.

    A version whose runs differ in their software keeps no key, and stays whole until `rebuild`.
    """
    submissions = apps.get_model("leaderboard", "Submission").objects
    versions = apps.get_model("leaderboard", "Version").objects
    runs: dict[tuple[int, str, str], dict[int, str]] = defaultdict(dict)
    columns = ("pk", "entry", "branch_key", "source_hash", "commit_id", "environment")
    for pk, entry, branch, source, commit, environment in submissions.values_list(*columns):
        names = ("source", source) if source else ("commit", commit)
        key = key_of(*names) if source or commit else key_of("submission", str(pk))
        runs[entry, branch, key][pk] = _software_key(environment)
    for (entry, branch, key), found in runs.items():
        software_key, *others = set(found.values())
        if software_key and not others:
            for pk in found:
                submissions.filter(pk=pk).update(software_key=software_key)
            version = versions.filter(entry=entry, branch_key=branch, key=key)
            version.update(software_key=software_key)


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0003_documents_as_they_are")]

    operations = [
        migrations.RemoveConstraint("version", "version_once"),
        migrations.AddField("board", "repeats", DerivedJson(default=list)),
        migrations.AddField(
            "submission",
            "software_key",
            models.CharField(blank=True, editable=False, max_length=32),
        ),
        migrations.AddField("version", "software_key", models.CharField(blank=True, max_length=32)),
        migrations.AddConstraint(
            "version",
            models.UniqueConstraint(
                fields=("entry", "key", "branch_key", "software_key"), name="version_once"
            ),
        ),
        migrations.RunPython(fill_software_keys, migrations.RunPython.noop),
    ]
