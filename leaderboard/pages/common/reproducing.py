"""The commands that measure a stored version again."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from django.conf import settings

from leaderboard.models import Document, Submission
from leaderboard.pages.common.commands import run_implementation
from leaderboard.web import links
from zoo.catalog import find_kernel
from zoo.errors import InputError
from zoo.results import Implementation
from zoo.software import SOURCE_FILE
from zoo.sources import NATIVE_SUFFIXES, read_implementation

# The runner adds this file to the source of a run that it tuned.
_TUNED = "tunables.json"
_MOST_FILES = 30


def reproduce(
    submission: Submission, files: Mapping[str, str] | list[str], origin: str = ""
) -> str | None:
    """None where this installation cannot run it, or a name could not be pasted safely.

    The kernel's folder may have an implementation of the same name. That is named only if it is
    this very code; any other is fetched from the server at `origin`.
    """
    if not isinstance(files, Mapping):
        files = Document.objects.read(submission.pk).implementation.source
    kernel, name = submission.kernel.name, submission.entry.implementation
    if not (submission.kernel.defined and name.isprintable()):
        return None
    kind, tune = submission.entry.board.device.kind, " --tune" * (_TUNED in files)
    code = {file: text for file, text in files.items() if file != _TUNED}
    with suppress(InputError):
        folder = find_kernel(kernel)
        path = folder.implementations("cpu" if kind == "cpu" else "cuda").get(name)
        if path and (folder.program or _is_same(read_implementation(name, path), submission, code)):
            return run_implementation(kernel, name, kind, "") + tune
    main = _main_file(submission, code)
    if not (main and len(code) <= _MOST_FILES and all(map(_stays_inside, code))):
        return None
    into, account = f"run-{submission.pk}", submission.account.get_username()
    page = partial(links.implementation, kernel, name, account, version=submission.pk)
    origin = origin or settings.ZOO_PUBLIC_URL
    curl = (
        "curl -fsS --create-dirs" + ' -H "Authorization: Bearer $ZOO_TOKEN"' * settings.ZOO_PRIVATE
    )
    steps = [
        f"{curl} {shlex.join(['-o', f'{into}/{file}', origin + page(file=file)])}" for file in code
    ]
    return " &&\n".join([*steps, run_implementation(kernel, f"{into}/{main}", kind, "") + tune])


def _is_same(here: Implementation, submission: Submission, code: Mapping[str, str]) -> bool:
    return here.source_hash == submission.source_hash or (bool(code) and here.source == code)


def _stays_inside(file: str) -> bool:
    """Uploaders choose the names, and none may lead out of the folder that it is fetched into."""
    return file.isprintable() and not {"", ".", ".."} & set(file.split("/"))


def _main_file(submission: Submission, code: Mapping[str, str]) -> str | None:
    runnable = [file for file in code if file.endswith((".py", *NATIVE_SUFFIXES))]
    name, stated = submission.entry.implementation, submission.environment.get(SOURCE_FILE, "")
    if stated.endswith(".json"):
        return None  # A solution's files are not the solution.
    likely = [file for file in runnable if file == PurePosixPath(stated).name]
    likely += [file for file in runnable if PurePosixPath(file).stem == name]
    # The runner lists the main file first, and a Python file may launch a .cu of its own name.
    return next(iter(likely or runnable), None)
