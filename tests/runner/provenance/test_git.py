import json
import re

import pytest

from runner.provenance.git import chosen_branch, ci_branch, find_commit
from tests.repositories import commit_all, git
from zoo.results import Commit


@pytest.fixture
def mine(tmp_path):
    git(tmp_path, "init", "-b", "main")
    (tmp_path / ".gitignore").write_text("installed.py\n")
    (tmp_path / "mine.py").write_text("")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "First")
    return tmp_path / "mine.py"


def branch_of(path, given=None, **more):
    return find_commit(path, None, given, **more).branch


def test_the_commit_and_branch_are_those_of_the_files_own_repository(mine):
    head = git(mine.parent, "rev-parse", "HEAD")
    (mine.parent / "results.jsonl").write_text("")
    assert find_commit(mine, None, None) == Commit(head, "main", dirty=False)
    git(mine.parent, "switch", "-c", "topic")
    assert find_commit(mine, None, None) == Commit(head, "topic", dirty=False, base=head)
    assert (branch_of(mine, "main"), branch_of(mine, "")) == ("main", None)


def test_each_set_of_edits_is_a_draft_of_its_own(mine):
    mine.write_text("tile = 1")
    first = find_commit(mine, None, None)
    assert re.fullmatch(r"main \(draft \w{6}\)", first.branch)
    assert (first.dirty, first.base) == (True, first.id)
    git(mine.parent, "add", ".")
    assert (branch_of(mine), branch_of(mine, "main")) == (first.branch, "main")
    mine.write_text("tile = 2")
    assert branch_of(mine) not in (first.branch, "main")


@pytest.mark.parametrize(
    ("edited", "alone", "with_project"),
    [
        ("a/mine.cu", True, True),
        ("a/own µ.cuh", True, True),
        ("common.cuh", True, True),
        ("a/rival.cu", False, True),
        ("CMakeLists.txt", False, True),
        ("README.md", False, False),
    ],
)
def test_only_edits_that_the_code_may_depend_on_make_a_draft(tmp_path, edited, alone, with_project):
    (tmp_path / "a").mkdir()
    (tmp_path / edited).write_text("")
    (mine := tmp_path / "a/mine.cu").write_text('#include "own µ.cuh"\n#include "../common.cuh"')
    commit_all(tmp_path)
    (tmp_path / edited).write_text("// edited")
    for uses_project, is_draft in ((False, alone), (True, with_project)):
        commit = find_commit(mine, None, None, uses_project=uses_project)
        assert (commit.branch != "main", commit.dirty) == (is_draft, is_draft)


def test_deleting_a_file_that_the_code_reads_makes_a_draft(mine):
    mine.write_text("open('mine.cu')")
    mine.with_suffix(".cu").write_text("")
    commit_all(mine.parent)
    mine.with_suffix(".cu").unlink()
    assert "draft" in branch_of(mine)


def test_an_untracked_file_is_on_the_board_except_in_another_branchs_job(mine, monkeypatch):
    git(mine.parent, "switch", "-c", "topic")
    mine.write_text("edited = True")
    (loose := mine.with_name("loose.py")).write_text("")
    assert branch_of(loose, uses_project=True) is None
    monkeypatch.setenv("BITBUCKET_BRANCH", "topic")
    assert branch_of(loose) == "topic"


def test_a_detached_commit_or_a_tag_is_on_the_default_branch_if_that_contains_it(mine, monkeypatch):
    commit_all(mine.parent)
    git(mine.parent, "switch", "--detach", "HEAD~")
    assert branch_of(mine) == "main"
    with monkeypatch.context() as job:
        job.setenv("CIRCLE_TAG", "v1")
        assert branch_of(mine) == "main"
    stray = commit_all(mine.parent, "Try")
    assert branch_of(mine) == f"{stray[:7]} (detached)"
    git(mine.parent, "branch", "topic")
    assert branch_of(mine) == "topic"
    monkeypatch.setenv("DRONE_TAG", "v2")
    monkeypatch.setenv("DRONE_BRANCH", "main")
    assert branch_of(mine) == "v2"


def test_a_trunks_job_that_checks_out_another_branch_is_on_that_one(mine, monkeypatch):
    monkeypatch.setenv("GITHUB_REF_NAME", "main")
    monkeypatch.setenv("GITHUB_SHA", commit_all(mine.parent))
    git(mine.parent, "switch", "-c", "experiment")
    assert branch_of(mine) == "main"
    commit_all(mine.parent, "Try")
    assert branch_of(mine) == "experiment"


def test_a_default_branch_of_another_name_is_recorded_as_none(mine, tmp_path_factory, monkeypatch):
    git(mine.parent, "branch", "-m", "develop")
    clone = tmp_path_factory.mktemp("clone")
    git(clone, "clone", mine.parent, ".")
    cloned = clone / mine.name
    assert (branch_of(mine), branch_of(cloned)) == ("develop", None)
    git(clone, "switch", "--detach")
    assert branch_of(cloned) is None
    cloned.write_text("edited = True")
    assert branch_of(cloned).startswith("develop (draft")
    assert branch_of(cloned, "develop") is None
    monkeypatch.setenv("CI_COMMIT_REF_NAME", "develop")
    monkeypatch.setenv("CI_DEFAULT_BRANCH", "develop")
    assert branch_of(mine) is None


def test_a_commit_has_its_time_subject_author_and_place_in_a_rebase(mine, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2025-03-04T05:06:07+02:00")
    for subject in ("Second", "Tile by 32 µ"):
        git(mine.parent, "commit", "--allow-empty", "-m", subject, "-m", "Why.")
    head = find_commit(mine, None, None)
    details = (head.time, head.subject, head.author, head.sequence)
    assert details == ("2025-03-04T05:06:07+02:00", "Tile by 32 µ", "Test", 1)
    named = find_commit(mine, git(mine.parent, "rev-parse", "--short", "HEAD~"), None)
    assert (named.subject, named.sequence) == ("Second", None)
    assert find_commit(mine, "0123456789", None).time is None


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
        ({"BITBUCKET_BRANCH": "topic"}, "topic"),
        ({"BITBUCKET_TAG": "v1"}, "v1"),
        ({"DRONE_BRANCH": "topic"}, "topic"),
        ({"CI_COMMIT_BRANCH": "main", "CI_COMMIT_TAG": "v1"}, "v1"),
        ({"BUILD_SOURCEBRANCH": "refs/heads/users/me/main"}, "users/me/main"),
        ({"BUILD_SOURCEBRANCH": "refs/tags/v1"}, "v1"),
        ({"JENKINS_URL": "http://ci", "BRANCH_NAME": "topic", "GIT_BRANCH": "x"}, "topic"),
        ({"JENKINS_URL": "http://ci", "GIT_BRANCH": "origin/master"}, "master"),
        ({"JENKINS_URL": "http://ci", "GIT_BRANCH": "fix/main"}, "fix/main"),
        ({"GIT_BRANCH": "topic", "TAG_NAME": "v1"}, None),
    ],
)
def test_the_branch_comes_from_the_cis_variables(variables, branch):
    assert ci_branch(variables) == branch


OURS = {"full_name": "lab/kernels", "default_branch": "develop"}
FORK = {"full_name": "guest/kernels"}


def pull(repository):
    return {"pull_request": {"number": 7, "head": {"repo": repository}}}


def after(event, repository, branch):
    return {"workflow_run": {"event": event, "head_repository": repository, "head_branch": branch}}


@pytest.fixture
def github(tmp_path):
    def variables(name, event, head, ref):
        (tmp_path / "event.json").write_text(json.dumps({"repository": OURS, **event}))
        return {
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(tmp_path / "event.json"),
            "GITHUB_HEAD_REF": head,
            "GITHUB_REF_NAME": ref,
        }

    return variables


@pytest.mark.parametrize(
    ("name", "event", "head", "ref", "branch"),
    [
        ("push", {}, "", "develop", "develop"),
        ("pull_request", pull(OURS), "topic", "7/merge", "topic"),
        ("pull_request", pull(OURS), "develop", "7/merge", "7/merge"),
        ("pull_request", pull(FORK), "trunk", "7/merge", "7/merge"),
        ("pull_request", pull(None), "trunk", "7/merge", "7/merge"),
        ("pull_request_review", pull(OURS), "", "7/merge", "7/merge"),
        ("pull_request_target", pull(OURS), "topic", "develop", "topic"),
        ("pull_request_target", pull(FORK), "main", "main", "7/merge"),
        ("pull_request_target", pull(FORK), "trunk", "develop", "7/merge"),
        ("merge_group", {}, "", "gh-readonly-queue/main/pr-7-a", "gh-readonly-queue/main/pr-7-a"),
        ("issue_comment", {"issue": {"number": 7, "pull_request": {}}}, "", "main", "7/merge"),
        ("issue_comment", {"issue": {"number": 7}}, "", "main", "main"),
        ("workflow_run", after("push", OURS, "develop"), "", "develop", "develop"),
        ("workflow_run", after("push", OURS, "topic"), "", "develop", "topic"),
        ("workflow_run", after("pull_request", OURS, "topic"), "", "develop", "topic"),
        ("workflow_run", after("pull_request", OURS, "main"), "", "main", "lab/kernels:main"),
        ("workflow_run", after("pull_request", FORK, "dev"), "", "main", "guest/kernels:dev"),
        ("workflow_run", after("issue_comment", OURS, "main"), "", "main", "lab/kernels:main"),
    ],
)
def test_on_github_only_merged_code_gets_a_trunks_name(github, name, event, head, ref, branch):
    assert ci_branch(github(name, event, head, ref)) == branch


@pytest.mark.parametrize("content", [None, "{", "[]", '{"pull_request": 3}'])
@pytest.mark.parametrize(
    ("name", "head", "ref", "branch"),
    [
        ("push", "", "main", "main"),
        ("pull_request", "trunk", "7/merge", "7/merge"),
        ("pull_request_target", "trunk", "main", "pull/unknown"),
        ("issue_comment", "", "main", "pull/unknown"),
        ("workflow_run", "", "main", "pull/unknown"),
    ],
)
def test_an_event_that_cannot_be_read_may_be_a_forks(
    github, tmp_path, content, name, head, ref, branch
):
    variables = github(name, {}, head, ref)
    (tmp_path / "event.json").unlink()
    if content:
        (tmp_path / "event.json").write_text(content)
    assert ci_branch(variables) == branch


MERGE_REQUEST = "CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_PROJECT_ID=1 CI_DEFAULT_BRANCH=develop"
EXTERNAL = "CI_EXTERNAL_PULL_REQUEST_IID=7 CI_EXTERNAL_PULL_REQUEST_TARGET_REPOSITORY=lab/k"
BUILDKITE = "BUILDKITE_PULL_REQUEST=7 BUILDKITE_REPO=git@github.com:lab/k.git BUILDKITE_BRANCH=dev"


@pytest.mark.parametrize(
    ("variables", "branch"),
    [
        ("GITHUB_HEAD_REF=main GITHUB_REF_NAME=main", "pull/unknown"),
        ("GITHUB_HEAD_REF=dev GITHUB_BASE_REF=dev GITHUB_REF_NAME=7/merge", "7/merge"),
        (f"{MERGE_REQUEST} CI_MERGE_REQUEST_SOURCE_PROJECT_ID=2 CI_COMMIT_REF_NAME=main", "pull/7"),
        (f"{MERGE_REQUEST} CI_MERGE_REQUEST_SOURCE_PROJECT_ID=2 CI_COMMIT_REF_NAME=dev", "pull/7"),
        (f"{MERGE_REQUEST} CI_MERGE_REQUEST_SOURCE_PROJECT_ID=1 CI_COMMIT_REF_NAME=dev", "dev"),
        (
            f"{MERGE_REQUEST} CI_MERGE_REQUEST_SOURCE_PROJECT_ID=1 CI_COMMIT_REF_NAME=develop",
            "pull/7",
        ),
        ("CI_MERGE_REQUEST_IID=7 CI_COMMIT_REF_NAME=dev", "pull/7"),
        (f"{EXTERNAL} CI_EXTERNAL_PULL_REQUEST_SOURCE_REPOSITORY=lab/k CI_COMMIT_REF_NAME=a", "a"),
        (
            f"{EXTERNAL} CI_EXTERNAL_PULL_REQUEST_SOURCE_REPOSITORY=guest/k CI_COMMIT_REF_NAME=a",
            "pull/7",
        ),
        ("BUILDKITE_PULL_REQUEST=false BUILDKITE_BRANCH=main", "main"),
        (f"{BUILDKITE} BUILDKITE_PULL_REQUEST_REPO=https://github.com/lab/k.git", "dev"),
        (f"{BUILDKITE} BUILDKITE_PULL_REQUEST_REPO=https://github.com/guest/k.git", "pull/7"),
        ("CIRCLE_PR_NUMBER=7 CIRCLE_BRANCH=main", "pull/7"),
        ("CIRCLE_PULL_REQUEST=https://github.com/lab/k/pull/7 CIRCLE_BRANCH=topic", "topic"),
        ("JENKINS_URL=http://ci CHANGE_ID=7 BRANCH_NAME=PR-7", "pull/7"),
        ("JENKINS_URL=http://ci ghprbPullId=7", "pull/7"),
        ("BRANCH_NAME=topic", None),
        ("SYSTEM_PULLREQUEST_PULLREQUESTID=7 BUILD_SOURCEBRANCH=refs/pull/7/merge", "pull/7"),
        ("BITBUCKET_PR_ID=7 BITBUCKET_BRANCH=main", "pull/7"),
        ("TRAVIS_PULL_REQUEST=7 TRAVIS_BRANCH=main", "pull/7"),
        ("TRAVIS_PULL_REQUEST=false TRAVIS_BRANCH=topic", "topic"),
        ("DRONE_PULL_REQUEST=7 DRONE_BRANCH=main", "pull/7"),
        ("CI_COMMIT_PULL_REQUEST=7 CI_COMMIT_BRANCH=main", "pull/7"),
        ("CI_COMMIT_PULL_REQUEST= CI_COMMIT_BRANCH=topic", "topic"),
    ],
)
def test_a_pull_request_keeps_its_branchs_name_only_if_that_is_ours_and_no_trunk(variables, branch):
    assert ci_branch(dict(pair.split("=") for pair in variables.split())) == branch


@pytest.mark.parametrize(
    ("given", "recorded"),
    [("main", "pull/7"), ("refs/heads/master", "pull/7"), ("develop", "pull/7"), ("mine", "mine")],
)
def test_a_pull_request_cannot_be_given_a_trunks_name(monkeypatch, given, recorded):
    assert chosen_branch(given) == given
    monkeypatch.setenv("CI_MERGE_REQUEST_IID", "7")
    monkeypatch.setenv("CI_DEFAULT_BRANCH", "develop")
    assert chosen_branch(given) == recorded
