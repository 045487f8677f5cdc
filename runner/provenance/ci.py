"""The branch that a CI job works on, from the variables that its system sets.

Runs on a kernel's trunk move its board, so unmerged code must never get the trunk's name. A fork
may call its branches anything. So a pull request keeps its branch's name only if that branch is in
the same repository and is not its default. Every other pull request is named after its number. A
merge queue is either a pull request or a branch with a name of its own.
"""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

DEFAULT_BRANCHES = ("main", "master")

_BRANCH_VARIABLES = (
    *("CI_COMMIT_REF_NAME", "BUILDKITE_BRANCH", "CIRCLE_BRANCH", "BITBUCKET_BRANCH"),
    *("TRAVIS_BRANCH", "DRONE_BRANCH"),
    "CI_COMMIT_BRANCH",  # Woodpecker
    "BUILD_SOURCEBRANCH",  # Azure Pipelines, as a whole ref
)
# Beside a tag, a branch's variable is empty, or holds the tag or some branch's name.
_TAG_VARIABLES = (
    *("CI_COMMIT_TAG", "BUILDKITE_TAG", "CIRCLE_TAG", "BITBUCKET_TAG", "TRAVIS_TAG", "DRONE_TAG"),
)
_DEFAULT_BRANCH_VARIABLES = (
    *("CI_DEFAULT_BRANCH", "BUILDKITE_PIPELINE_DEFAULT_BRANCH", "DRONE_REPO_BRANCH"),
    "CI_REPO_DEFAULT_BRANCH",  # Woodpecker
)
# The variable with a pull request's number, and the two with its source and target repositories.
_PULL_REQUEST_VARIABLES: dict[str, tuple[str, ...]] = {
    "CI_MERGE_REQUEST_IID": ("CI_MERGE_REQUEST_SOURCE_PROJECT_ID", "CI_MERGE_REQUEST_PROJECT_ID"),
    "CI_EXTERNAL_PULL_REQUEST_IID": (
        "CI_EXTERNAL_PULL_REQUEST_SOURCE_REPOSITORY",
        "CI_EXTERNAL_PULL_REQUEST_TARGET_REPOSITORY",
    ),
    "BUILDKITE_PULL_REQUEST": ("BUILDKITE_PULL_REQUEST_REPO", "BUILDKITE_REPO"),
    "CIRCLE_PR_NUMBER": (),  # Set for forks alone
    "CHANGE_ID": (),  # Jenkins, and two of its plugins
    "ghprbPullId": (),
    "gitlabMergeRequestIid": (),
    "SYSTEM_PULLREQUEST_PULLREQUESTNUMBER": (),  # Azure Pipelines
    "SYSTEM_PULLREQUEST_PULLREQUESTID": (),
    "BITBUCKET_PR_ID": (),
    "TRAVIS_PULL_REQUEST": (),
    "DRONE_PULL_REQUEST": (),
    "CI_COMMIT_PULL_REQUEST": (),  # Woodpecker
}
_UNKNOWN_PULL_REQUEST = "pull/unknown"


def branch(environment: Mapping[str, str]) -> str | None:
    """A tag's job has the tag's name."""
    return _on_github(environment) or _elsewhere(environment)


def tag(environment: Mapping[str, str]) -> str | None:
    for ref in (environment.get("GITHUB_REF", ""), _pushed(environment)):
        if ref.startswith("refs/tags/"):
            return ref.removeprefix("refs/tags/")
    return _first(environment, _TAG_VARIABLES) or _jenkins(environment).get("TAG_NAME")


def is_pull_request(environment: Mapping[str, str]) -> bool:
    """Whether the job is known to run unmerged code. A pushed branch may be a trunk."""
    return bool(
        any(environment.get(name, "") not in ("", "false") for name in _PULL_REQUEST_VARIABLES)
        or environment.get("GITHUB_HEAD_REF")
        or environment.get("GITHUB_EVENT_NAME") == "merge_group"
        or re.fullmatch(r"\d+/merge|pull/\w+|.+:.+", branch(environment) or "")
    )


def default_branches(environment: Mapping[str, str]) -> list[str]:
    """The usual names, after the one that the CI system gives for this repository."""
    jenkins = _jenkins(environment)
    named = (
        _field(_read_event(environment), "repository.default_branch"),
        _first(environment, _DEFAULT_BRANCH_VARIABLES),
        jenkins.get("BRANCH_IS_PRIMARY") == "true" and jenkins.get("BRANCH_NAME"),
    )
    return [*(name for name in named if name and isinstance(name, str)), *DEFAULT_BRANCHES]


def _first(environment: Mapping[str, str], variables: Iterable[str]) -> str:
    return next(filter(None, map(environment.get, variables)), "")


def _jenkins(environment: Mapping[str, str]) -> Mapping[str, str]:
    """Its variables have names that anyone's shell may use."""
    return environment if environment.get("JENKINS_URL") or environment.get("JENKINS_HOME") else {}


def _pushed(environment: Mapping[str, str]) -> str:
    jenkins = _jenkins(environment)
    name = _first(environment, _BRANCH_VARIABLES) or jenkins.get("BRANCH_NAME")
    # A job that is not multibranch has only the Git plugin's name for it.
    return name or re.sub(r"^(refs/remotes/)?origin/", "", jenkins.get("GIT_BRANCH", ""))


def _elsewhere(environment: Mapping[str, str]) -> str | None:
    name = tag(environment) or _pushed(environment).removeprefix("refs/heads/") or None
    trunks = default_branches(environment)
    for variable, repositories in _PULL_REQUEST_VARIABLES.items():
        if (number := environment.get(variable, "")) not in ("", "false"):
            places = {_repository(environment.get(each, "")) for each in repositories}
            is_ours = len(places) == 1 and "" not in places
            return name if name and is_ours and name not in trunks else f"pull/{number}"
    return name


def _repository(address: str) -> str:
    """The same for https://host/a/b and git@host:a/b.git."""
    return re.sub(r"^(\w+://)?([^@/]+@)?|\.git$", "", address).replace(":", "/")


def _on_github(environment: Mapping[str, str]) -> str | None:
    """GITHUB_REF_NAME is a trunk's in pull_request_target, issue_comment and workflow_run."""
    kind, ref = environment.get("GITHUB_EVENT_NAME", ""), environment.get("GITHUB_REF_NAME", "")
    head, event = environment.get("GITHUB_HEAD_REF"), _read_event(environment)
    ours = _field(event, "repository.full_name")
    trunks = default_branches(environment)
    if kind == "workflow_run":
        return _of_earlier_workflow(_field(event, "workflow_run"), ours, trunks)
    is_plain_issue = _field(event, "issue") and _field(event, "issue.pull_request") is None
    if not (head or kind.startswith("pull_request") or kind == "issue_comment") or is_plain_issue:
        return ref
    # With no event named, the variables were passed on by hand, and are taken at their word.
    is_ours = not kind or (ours and _field(event, "pull_request.head.repo.full_name") == ours)
    if head and is_ours and head not in (*trunks, environment.get("GITHUB_BASE_REF")):
        return head
    if number := _field(event, "pull_request.number") or _field(event, "issue.number"):
        return f"{number}/merge"
    return ref if re.fullmatch(r"\d+/merge", ref) else _UNKNOWN_PULL_REQUEST


def _of_earlier_workflow(run: Any, ours: str | None, trunks: list[str]) -> str:
    """A fork's run holds no pull request's number. No branch of ours has a colon in its name."""
    source, head = _field(run, "head_repository.full_name"), _field(run, "head_branch")
    if not (source and head):
        return _UNKNOWN_PULL_REQUEST
    may_be_pull_request = str(_field(run, "event")).startswith(("pull_request", "issue_comment"))
    if source != ours or (may_be_pull_request and head in trunks):
        return f"{source}:{head}"
    return str(head)


def _read_event(environment: Mapping[str, str]) -> Any:
    try:
        return json.loads(Path(environment["GITHUB_EVENT_PATH"]).read_bytes())
    except (KeyError, OSError, ValueError):
        return None


def _field(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
