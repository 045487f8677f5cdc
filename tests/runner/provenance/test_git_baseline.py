"""--baseline git:REF, on real repositories."""

import json
import tempfile

import pytest

from runner.provenance.checkout import check_out
from tests.repositories import commit_all, git
from tests.runner.toy import HONEST
from zoo.errors import InputError


def test_the_baseline_has_that_commits_neighbours_and_packages(toy, run_toy, monkeypatch):
    """Each of the two alone would make the baseline wrong if it came from the working tree."""
    top = "from . import _half; import fastops"
    mine = toy.write("repo/ops/mine", "y[...] = x * factor * _half.IS * fastops.IS", top=top)
    repository = toy.root / "repo"
    (repository / "src").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(repository / "src"))

    def set_factors(half, fast):
        mine.with_name("_half.py").write_text(f"IS = {half}")
        (repository / "src/fastops.py").write_text(f"IS = {fast}")

    set_factors(0.5, 2)
    base = commit_all(repository, "Before")
    set_factors(0.25, 4)
    git(repository, "add", "src")
    status = git(repository, "status", "--porcelain")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := toy.root / "tmp"))
    scratch.mkdir()
    monkeypatch.setattr("runner.gating.Gate.second_looks", lambda *_: {})
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    flags = ("--case", "small", "--output", "-")
    new, old = run_toy(
        "--implementation", mine, "--baseline", "git:main", *flags
    ).documents.values()

    assert [each["cases"][0]["correctness"] for each in (new, old)] == ["passed"] * 2
    assert old["implementation"]["name"] == "mine-baseline"
    assert old["implementation"]["source"]["_half.py"] == "IS = 0.5"
    assert [old["commit"][key] for key in ("id", "subject", "dirty")] == [base, "Before", False]
    assert {each["environment"]["source_file"] for each in (new, old)} == {"ops/mine.py"}
    assert (git(repository, "status", "--porcelain"), list(scratch.iterdir())) == (status, [])


def test_a_slowdown_since_a_commit_fails_the_gate(toy, run_toy):
    commit_all(toy.root)
    toy.write("kernels/toy/implementations/cpu/plain", f"time.sleep(0.001); {HONEST}")
    commit_all(toy.root)
    report = toy.root / "report.json"
    ran = run_toy("--baseline", "git:HEAD^1", "--case", "small", "--report", report)
    assert (ran.status, json.loads(report.read_text())["verdict"]) == (1, "regression")


def test_a_checkout_of_a_shallow_clone_has_the_submodules_of_its_commit(tmp_path):
    library, project, clone = (tmp_path / name for name in ("library", "project", "clone"))
    local = ("-c", "protocol.file.allow=always")
    for folder in (library, project):
        folder.mkdir()
        (folder / "tile.h").write_text("old")
        commit_all(folder)
    git(project, *local, "submodule", "add", str(library), "third party")
    (project / ".gitattributes").write_text("tile.h export-ignore\n")
    commit_all(project)
    for folder in (library, project):
        (folder / "tile.h").write_text("new")
    commit_all(library)
    git(project / "third party", *local, "pull")
    commit_all(project)
    git(tmp_path, *local, "clone", "--depth=2", "--recurse-submodules", project.as_uri(), "clone")

    (scratch := tmp_path / "scratch").mkdir()
    root = check_out(clone / "tile.h", "HEAD^", scratch).root
    assert [(root / name).read_text() for name in ("tile.h", "third party/tile.h")] == ["old"] * 2


def test_a_devices_own_file_is_compared_with_the_one_for_all_devices(toy, run_toy, monkeypatch):
    monkeypatch.setattr("runner.gating.Gate.second_looks", lambda *_: {})
    toy.write("kernels/toy/implementations/mine")
    commit_all(toy.root)
    toy.write("kernels/toy/implementations/cpu/mine", top="import math")
    flags = ("--baseline", "git:HEAD", "--case", "small", "--output", "-")
    documents = run_toy("--implementation", "mine", *flags).documents.values()
    files = [each["environment"]["source_file"].partition("toy/")[2] for each in documents]
    assert files == ["implementations/cpu/mine.py", "implementations/mine.py"]


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_renamed_file_is_compared_with_its_earlier_self(toy, run_toy, monkeypatch, is_committed):
    monkeypatch.setattr("runner.gating.Gate.second_looks", lambda *_: {})
    toy.write("old name")
    base = commit_all(toy.root)
    git(toy.root, "mv", "old name.py", "mine.py")
    if is_committed:
        commit_all(toy.root)
    flags = ("--baseline", f"git:{base}", "--case", "small", "--output", "-")
    ran = run_toy("--implementation", toy.root / "mine.py", *flags)
    assert ran.documents["mine-baseline"]["environment"]["source_file"] == "old name.py"
    assert "mine.py was old name.py" in ran.err


@pytest.mark.parametrize(
    ("depth", "ref", "words"),
    [
        ([], "main", "Did you mean git:origin/main"),
        ([], "mian", "Check the name"),
        ([], "", "Name one"),
        (["--depth=1"], "HEAD^", "The clone is shallow"),
    ],
)
def test_a_missing_commit_gets_advice_that_fits_the_clone(tmp_path, depth, ref, words):
    (project := tmp_path / "project").mkdir()
    for text in ("old", "new"):
        (project / "tile.h").write_text(text)
        commit_all(project)
    git(project, "switch", "--create", "topic")
    git(tmp_path, "clone", *depth, project.as_uri(), "clone")
    with pytest.raises(InputError, match=words):
        check_out(tmp_path / "clone/tile.h", ref, tmp_path)


@pytest.mark.parametrize(
    ("ref", "words"),
    [
        ("nowhere", 'has no commit "nowhere"'),
        ("--all", 'has no commit "--all"'),
        ("", 'has no commit ""'),
        ("HEAD", "has no mine.py to compare with"),
    ],
)
def test_what_cannot_be_checked_out_is_named(toy, run_toy, ref, words):
    commit_all(toy.root)
    ran = run_toy("--implementation", toy.write("mine"), "--baseline", f"git:{ref}")
    assert (ran.status, words in ran.err) == (2, True)


def test_it_needs_a_repository_and_one_implementation(toy, run_toy):
    assert "is in no git repository" in run_toy("--baseline", "git:HEAD").err
    assert "write --baseline git:main" in run_toy("--baseline", "main").err
    toy.write("kernels/toy/implementations/cpu/other")
    ran = run_toy("--baseline", "git:HEAD", "--bisect")
    assert (ran.status, "--implementation with one of other, plain" in ran.err) == (125, True)
