"""The commit and branch that a measurement belongs to."""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from runner.console import printable, say
from runner.provenance import ci
from zoo import documents
from zoo.errors import InputError
from zoo.results import Commit
from zoo.sources import source_files

_LONGEST_SERIES, _LONGEST_TEXT = 1000, 500
_FORGE_REMOTE = re.compile(
    r"(?:\w+://)?(?:[^@/]+@)?(github\.com|gitlab\.com|codeberg\.org)[:/]([\w./-]+?)(?:\.git)?/?"
)


def ci_branch(environment: Mapping[str, str] = os.environ) -> str | None:
    """Never the checkout's own branch, so that a run at one's desk always reaches the board."""
    return printable(branch) if (branch := ci.branch(environment)) else None


def chosen_branch(given: str | None) -> str | None:
    """`--branch`, unless it is a trunk's name in a pull request, as from a fork's `main`."""
    own = ci_branch()
    if given and ci.is_pull_request(os.environ) and ci.is_trunk(given, os.environ):
        say(f"warning: this is a pull request, so it is recorded as {own} and not as {given}")
        return own
    return given or own


def find_commit(path: Path, given_id: str | None, branch: str | None) -> Commit:
    """From the repository that holds the implementation's file, if one does."""
    folder = path.parent
    head = _git(folder, "rev-parse", "--verify", "HEAD")
    # An ignored file, such as one installed in a project's .venv, is no part of that project.
    if not head or _git(folder, "check-ignore", "--", path.name):
        return Commit(given_id, branch)
    if given_id and not head.startswith(given_id):
        return with_details(Commit(given_id, branch), folder)
    own_files = map(str, source_files(path))
    changes = _git(folder, "status", "--porcelain", "--untracked-files=no") or _git(
        folder, "status", "--porcelain", "--untracked-files=all", "--", *own_files
    )
    forge = _FORGE_REMOTE.fullmatch(_git(folder, "remote", "get-url", "origin"))
    commit = Commit(
        id=given_id or head,
        branch=branch,
        url=f"https://{forge[1]}/{forge[2]}/commit/{head}" if forge else None,
        dirty=bool(changes),
        base=_base(folder) if branch not in (None, *ci.DEFAULT_BRANCHES) else None,
    )
    return with_details(commit, folder)


def with_details(commit: Commit, folder: Path) -> Commit:
    """With its time, subject and author, if the folder's repository holds it."""
    if not re.fullmatch(r"[0-9a-fA-F]{7,64}", commit.id or ""):
        return commit
    log = ("log", "--no-show-signature", "--encoding=UTF-8")
    which = (f"{commit.id}^{{commit}}", "--")
    described = _git(folder, *log, "-1", "--format=%cI%x00%an%x00%s", *which).split("\0")
    if len(described) != 3:
        return commit
    time, author, subject = described
    try:
        documents.read_time(time)
    except InputError:  # git keeps dates that no calendar has
        return commit
    # A rebase gives a whole series the same second.
    seconds = _git(folder, *log, f"-{_LONGEST_SERIES}", "--format=%ct", *which).split()
    return replace(
        commit,
        time=time,
        author=author[:_LONGEST_TEXT] or None,
        subject=subject[:_LONGEST_TEXT] or None,
        sequence=sum(each == seconds[0] for each in seconds[1:]) or None,
    )


def repository_of(path: Path) -> Path | None:
    top = _git(path.parent, "rev-parse", "--show-toplevel")
    is_held = top and not _git(path.parent, "check-ignore", "--", path.name)
    return Path(top).resolve() if is_held else None


def files_named(name: str, repository: Path) -> list[Path]:
    """Ignored files too, since a library that is built in the checkout is one."""
    listed = _git(repository, "ls-files", "-z", "--cached", "--others", "--", f":(glob)**/{name}")
    return [path for each in listed.split("\0") if (path := repository / each).is_file()]


def _base(folder: Path) -> str | None:
    trunks = ("origin/HEAD", "origin/main", "origin/master", *ci.DEFAULT_BRANCHES)
    return next((base for t in trunks if (base := _git(folder, "merge-base", "HEAD", t))), None)


def _git(folder: Path, *arguments: str) -> str:
    """The output, or nothing if git is missing or fails."""
    with suppress(InputError):
        return run_git(folder, *arguments)
    return ""


def run_git(folder: Path, *arguments: str, index: Path | None = None, limit_s: float = 30) -> str:
    """The output, or an InputError. `index` is a file to use in place of the repository's index."""
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    # Inside a hook these would point git at another repository.
    environment = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    environment |= {"GIT_INDEX_FILE": str(index)} if index else {}
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=limit_s, env=environment
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"git could not be run: {error}") from None
    if done.returncode:
        raise InputError(f"git says: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace").strip()
