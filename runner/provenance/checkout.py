"""A repository's files as they were at a commit, in a folder of their own."""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from runner.provenance.git import repository_of, run_git, with_details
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


def check_out(path: Path, ref: str, scratch: Path) -> Checkout:
    """The whole repository that holds the file, since it may include or import any other.

    The repository's own files, index and HEAD are not touched, and none of its hooks runs.
    """
    if (repository := repository_of(path)) is None:
        raise InputError(f"{path} is in no git repository, or git ignores it")
    file = path.resolve().relative_to(repository).as_posix()
    try:
        wanted = ("--verify", "--end-of-options", f"{ref}^{{commit}}")
        commit_id = run_git(repository, "rev-parse", *wanted)
    except InputError:
        raise InputError(
            f'{repository} has no commit "{excerpt(ref)}". A shallow clone, as in CI, must fetch it'
        ) from None
    # A kernel's folder may be the repository itself, and is known by its name.
    root = scratch / "files" / repository.name
    _write_files(repository, commit_id, root, scratch / "index")
    if not (root / file).is_file():
        raise InputError(f"commit {commit_id[:12]} has no {file} to compare with")
    folders = (root / folder.relative_to(repository) for folder in _import_folders(repository))
    commit = with_details(Commit(commit_id, dirty=False), repository)
    return Checkout(root, commit, file, tuple(filter(Path.is_dir, dict.fromkeys(folders))))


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
