import subprocess

import pytest

from runner.provenance import ci_branch, find_commit
from zoo.results import Commit


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", "-C", folder, *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def mine(tmp_path):
    git(tmp_path, "init", "-b", "main")
    (tmp_path / ".gitignore").write_text("installed.py\n")
    (tmp_path / "mine.py").write_text("")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "First")
    return tmp_path / "mine.py"


def test_the_commit_is_that_of_the_files_own_repository_and_the_branch_is_not(mine):
    git(mine.parent, "switch", "-c", "topic")
    (mine.parent / "results.jsonl").write_text("")
    assert find_commit(mine, None, None) == Commit(
        git(mine.parent, "rev-parse", "HEAD"), dirty=False
    )


@pytest.mark.parametrize("name", ["mine.py", "untracked.py"])
def test_uncommitted_code_is_dirty(mine, name):
    mine.with_name(name).write_text("changed = True")
    assert find_commit(mine.with_name(name), None, None).dirty


def test_a_branch_has_a_base_and_an_address_without_credentials(mine):
    base = git(mine.parent, "rev-parse", "HEAD")
    git(mine.parent, "remote", "add", "origin", "https://me:secret@github.com/lab/kernels.git")
    git(mine.parent, "switch", "-c", "topic")
    git(mine.parent, "commit", "--allow-empty", "-m", "Second")
    commit = find_commit(mine, None, "topic")
    assert (commit.base, commit.url) == (base, f"https://github.com/lab/kernels/commit/{commit.id}")


def test_an_ignored_file_or_another_commit_takes_nothing_from_the_repository(mine):
    mine.with_name("installed.py").write_text("")
    assert find_commit(mine.with_name("installed.py"), None, None) == Commit()
    assert find_commit(mine, "v1.2", "main") == Commit("v1.2", "main")


@pytest.mark.parametrize(
    ("variables", "branch"),
    [
        ({}, None),
        ({"GITHUB_HEAD_REF": "", "GITHUB_REF_NAME": "main"}, "main"),
        ({"GITHUB_HEAD_REF": "topic", "GITHUB_REF_NAME": "7/merge"}, "topic"),
        ({"GITHUB_HEAD_REF": "main", "GITHUB_REF_NAME": "7/merge"}, "7/merge"),
        ({"CI_COMMIT_REF_NAME": "topic"}, "topic"),
    ],
)
def test_the_branch_comes_from_the_cis_variables(variables, branch):
    assert ci_branch(variables) == branch
