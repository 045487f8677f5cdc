"""Commands that pages offer to be pasted into a shell."""

import glob
import os
import shlex
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial

from django.http import HttpRequest

from leaderboard.ingest.versions import version_key
from leaderboard.models import Submission, Version
from leaderboard.models.versions import read_cells
from leaderboard.web import links
from leaderboard.web.access import is_code_private
from zoo.catalog import KernelFolder, find_kernel, suits_a_new_kernel
from zoo.errors import InputError
from zoo.paths import program_name
from zoo.results import Implementation
from zoo.software import SOURCE_FILE
from zoo.sources import read_implementation
from zoo.submitted_code import MAX_FILES, main_file

# The runner adds this file to the source of a run that it tuned.
_TUNED = "tunables.json"


def run(kernel: str, *switches: str, **options: str) -> str:
    """Options whose value is empty are left out."""
    words = flags(kernel=kernel, **options)
    return shlex.join([program_name(), "run_benchmarks", *words, *switches])


def run_rest(kernel: str, device_kind: str) -> str:
    return run(kernel, "--stale", device=device_kind)


def submit(kernel: str, file: str) -> str:
    return shlex.join([program_name(), "submit", *flags(kernel=kernel), file, "--wait"])


def new_kernel(name: str) -> str | None:
    """None for a name that no folder can have."""
    if not suits_a_new_kernel(name):
        return None
    return shlex.join([program_name(), "new_kernel", name, "--into", "kernels"])


def glob_for(names: Collection[str], others: Iterable[str]) -> str | None:
    """A `--kernel` that takes in all of these folders, and none of the others."""
    prefix = os.path.commonprefix(list(names))  # noqa: RUF071 - they are no paths
    return None if any(other.startswith(prefix) for other in others) else f"{prefix}*"


def flags(**options: str) -> list[str]:
    """Those whose value is not empty."""
    words = []
    for option, value in options.items():
        # Joined to its flag, a value that starts with a dash is not taken for another flag.
        if value.startswith("-"):
            words.append(f"--{option}={value}")
        elif value:
            words += [f"--{option}", value]
    return words


# The commands that measure a stored version again.


def reproduce(request: HttpRequest, submission: Submission, files: Mapping[str, str]) -> str | None:
    """None where this installation cannot run it, or a name could not be pasted safely.

    The kernel's folder may have an implementation of the same name. That is named only if it is
    this very code; any other is fetched from the server.
    """
    kernel, name = submission.kernel.name, submission.entry.implementation
    if not (submission.kernel.defined and name.isprintable()):
        return None
    kind, chosen = submission.entry.board.device.kind, []
    # Of submitted code, these are just what was sent: a solution is fetched as its .json.
    code = submission.document.submitted_files
    if not code:
        code = {file: text for file, text in files.items() if file != _TUNED}
        chosen += ["--tune"] * (_TUNED in files)
    with suppress(InputError):
        folder = find_kernel(kernel)
        chosen += _case_flags(folder, submission)
        path = folder.implementations("cpu" if kind == "cpu" else "cuda").get(name)
        if path and (folder.program or _is_same(read_implementation(name, path), submission, code)):
            return run(kernel, *chosen, implementation=name, device=kind)
    stated = submission.environment.get(SOURCE_FILE, "")
    main = submission.entry_file or main_file(code, name, stated)
    if not (main and len(code) <= MAX_FILES and all(map(_stays_inside, code))):
        return None
    into, account = f"run-{submission.pk}", submission.account.get_username()
    page = partial(links.implementation, kernel, name, account, version=submission.pk)
    origin = links.absolute_url(request, "")
    token = ' -H "Authorization: Bearer $ZOO_TOKEN"' * is_code_private(request)
    curl = f"curl -fsS --create-dirs{token}"
    steps = [
        f"{curl} {shlex.join(['-o', f'{into}/{file}', origin + page(file=file)])}" for file in code
    ]
    # An upload would go by the file's name, which may be that of the reader's own entry.
    last = run(kernel, *chosen, "--no-upload", implementation=f"{into}/{main}", device=kind)
    return " &&\n".join([*steps, last])


def _case_flags(folder: KernelFolder, submission: Submission) -> list[str]:
    """Those that choose no case but the ones that its version was given."""
    versions = Version.objects.filter(entry=submission.entry_id, key=version_key(submission))
    ids = {pk for cells in versions.values_list("cells", flat=True) for pk in read_cells(cells)}
    named = {name for pk, name in submission.kernel.cases.values_list("pk", "name") if pk in ids}
    given = [case for case in folder.cases if case.name in named]
    ranked = {case.name for case in folder.cases if case.ranked}
    if not given or (ranked and ranked <= named):
        return []
    for preset in given[0].presets:
        if [case for case in folder.cases if preset in case.presets] == given:
            return flags(preset=preset)
    return [word for case in given for word in flags(case=glob.escape(case.name))]


def _is_same(here: Implementation, submission: Submission, code: Mapping[str, str]) -> bool:
    return here.source_hash == submission.source_hash or (bool(code) and here.source == code)


def _stays_inside(file: str) -> bool:
    """Uploaders choose the names, and none may lead out of the folder that it is fetched into."""
    return file.isprintable() and not {"", ".", ".."} & set(file.split("/"))
