"""A repository's files as they were at a commit, in a folder of their own."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from runner.console import printable, say
from runner.provenance.git import commit_id_of, repository_of, run_git, with_details
from zoo.errors import InputError, excerpt
from zoo.results import Commit

_SUBMODULE_MODE = "160000"
_LIMIT_S = 600


@dataclass(frozen=True)
class Checkout:
    root: Path
    commit: Commit
    # The wanted file, from the root.
    file: str
    # In place of the working tree's folders that Python imports from.
    python_path: tuple[Path, ...]

    @property
    def environment(self) -> dict[str, str]:
        """For a process that must import this commit's packages, and not the working tree's."""
        folders = [*map(str, self.python_path), *filter(None, [os.environ.get("PYTHONPATH")])]
        return {"PYTHONPATH": os.pathsep.join(folders)} if self.python_path else {}


def check_out(path: Path, ref: str, scratch: Path, places: Sequence[Path] = ()) -> Checkout:
    """The whole repository that holds the file, since it may include or import any other.

    The first of the `places` that the commit has stands for the file.
    The repository's own files, index and HEAD are not touched, and none of its hooks runs.
    """
    if (repository := repository_of(path)) is None:
        raise InputError(f"{path} is in no git repository, or git ignores it")
    file = path.resolve().relative_to(repository).as_posix()
    if not (commit_id := commit_id_of(repository, ref)):
        raise InputError(f'{repository} has no commit "{excerpt(ref)}". {_advice(repository, ref)}')
    # A kernel's folder may be the repository itself, and is known by its name.
    root = scratch / "files" / repository.name
    _write_files(repository, commit_id, root, scratch / "index")
    inside = (each for each in map(Path.resolve, places) if each.is_relative_to(repository))
    names = (each.relative_to(repository).as_posix() for each in inside)
    file = next((name for name in names if (root / name).is_file()), file)
    if not (root / file).is_file():
        if (earlier := _earlier_name(repository, commit_id, file)) is None:
            raise InputError(
                f"commit {commit_id[:12]} has no {file} to compare with. If you renamed the file, "
                "`git add` both names. If it is new, run it without --baseline"
            )
        say(printable(f"{file} was {earlier} in commit {commit_id[:12]}, so that is the baseline."))
        file = earlier
    folders = (root / folder.relative_to(repository) for folder in _import_folders(repository))
    commit = with_details(Commit(commit_id, dirty=False), repository)
    return Checkout(root, commit, file, tuple(filter(Path.is_dir, dict.fromkeys(folders))))


def _advice(repository: Path, missing_ref: str) -> str:
    if not missing_ref:
        return "Name one, as in git:main"
    # A clone has a branch of its own only for the one that it checked out.
    if commit_id_of(repository, remote := f"origin/{missing_ref}"):
        return f"Did you mean git:{excerpt(remote)}?"
    if run_git(repository, "rev-parse", "--is-shallow-repository") == "true":
        return (
            "The clone is shallow: fetch that commit, or set fetch-depth: 0 on GitHub "
            'or GIT_DEPTH: "0" on GitLab'
        )
    return "Check the name with `git branch --all` or `git log`, or fetch it"


def _earlier_name(repository: Path, commit_id: str, file: str) -> str | None:
    """The file's name at that commit, if git sees that it has been renamed or moved since."""
    renames = ("--find-renames", "--diff-filter=R", "--name-status", "-z")
    listed = run_git(repository, "diff-index", *renames, commit_id, "--", limit_s=_LIMIT_S)
    # Each rename is a status, the old name and the new one.
    fields = listed.split("\0")
    return dict(zip(fields[2::3], fields[1::3], strict=True)).get(file)


def _write_files(repository: Path, commit_id: str, root: Path, index: Path) -> None:
    def git(*arguments: str) -> str:
        return run_git(repository, *arguments, index=index, limit_s=_LIMIT_S)

    git("read-tree", commit_id)
    git("checkout-index", "--all", f"--prefix={root}/")
    for entry in git("ls-files", "--stage", "-z").split("\0"):
        details, _, name = entry.partition("\t")
        # One that was never cloned is missing on both sides.
        if details.startswith(_SUBMODULE_MODE) and (repository / name / ".git").exists():
            try:
                _write_files(repository / name, details.split()[1], root / name, index)
            except InputError as error:
                raise InputError(f"fetch the submodule {excerpt(name)}: {error}") from None


def _import_folders(repository: Path) -> Iterator[Path]:
    """Those in the repository that PYTHONPATH or `pip install --editable` has made importable."""
    # The first is the running script's folder, which a child does not have.
    folders = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *sys.path[1:]]
    for distribution in metadata.distributions():
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            folders.append(unquote(urlsplit(origin["url"]).path))
    for folder in filter(None, folders):
        if (path := Path(folder).resolve()).is_relative_to(repository):
            yield path
