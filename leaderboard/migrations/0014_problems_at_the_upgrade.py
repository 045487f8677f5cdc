"""Record each kernel's folder as it stands now. Runs with no hash count as checked against that.

A folder that cannot be read now is recorded when the server first reads it.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from django.db import migrations

from zoo.catalog import kernel_path, load_kernel
from zoo.errors import InputError


def fill(apps: Any, editor: Any) -> None:
    kernels = apps.get_model("leaderboard", "Kernel").objects
    for kernel in kernels.filter(defined=True):
        with suppress(InputError, OSError, RecursionError):
            path = _folder_of(kernel)
            if path and (problem_hash := (folder := load_kernel(path)).problem_hash()):
                kernel.problem_versions.create(hash=problem_hash, terms=folder.problem_terms())
                kernels.filter(pk=kernel.pk).update(problem_hash=problem_hash)
    # Output that stays in L2 no longer counts towards the peak bandwidth.
    held = apps.get_model("leaderboard", "Submission").objects.filter(held_count__gt=0)
    kernels.filter(pk__in=held.values("kernel")).update(has_outdated_holds=True)


def _folder_of(kernel: Any) -> Path | None:
    """This command may lack the server's ZOO_KERNEL_PATH, so a bundled folder comes last."""
    paths = filter(None, [kernel_path(kernel.name), kernel.folder and Path(kernel.folder)])
    found = [path for path in paths if (path / "kernel.toml").exists()]
    return min(found, key=lambda path: path.parent.match("zoo/kernels"), default=None)


def empty(apps: Any, editor: Any) -> None:
    apps.get_model("leaderboard", "ProblemVersion").objects.all().delete()


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0013_problem_versions")]

    operations = [migrations.RunPython(fill, empty)]
