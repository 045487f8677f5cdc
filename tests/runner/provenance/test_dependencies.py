"""What a document says of the libraries and the other code that an implementation uses."""

import ast
import subprocess
import threading
from contextlib import closing

import pytest

from runner.devices.discovery import find_devices
from runner.measuring.process import Entrant, ImplementationProcess
from runner.provenance.dependencies import own_code
from runner.reasons import CaseFailure
from tests.repositories import commit_all
from zoo.catalog import BUNDLED
from zoo.software import software_of


def loaded_environment(path, device="cpu"):
    process = ImplementationProcess(
        Entrant("it", path), find_devices(device)[0], 60, threading.Event()
    )
    with closing(process):
        process.load()
    return process.environment


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def project(toy, monkeypatch):
    subprocess.run(["git", "init", "-q", toy.root], check=True)
    write(toy.root / ".gitignore", "build/\n")
    monkeypatch.setenv("PYTHONPATH", str(toy.root / "src"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    write(toy.root / "src/ours/__init__.py", "import common")
    for name in ("src/common.py", "src/ours/late.py", "src/ours/k.cu", "build/libours.so"):
        write(toy.root / name, "# one")
    write(toy.root / "csrc/main.cu", '#include "inner.cuh"')
    write(toy.root / "csrc/inner.cuh", "// one")
    write(toy.root / "tools/loose.py", "# one")
    return toy


@pytest.mark.parametrize(
    ("top", "prepare", "edited"),
    [
        ("import ours", "", "src/ours/late.py"),
        ("from ours import late", "", "src/ours/k.cu"),
        ("import ours", "", "src/common.py"),
        ("", "import ours.late", "src/ours/late.py"),
        ("__import__('com' + 'mon')", "", "src/common.py"),
        ("sys.path.append(__file__[:-13] + 'tools'); import loose", "", "tools/loose.py"),
        ("", "sys.path.append(__file__[:-13] + 'tools'); import loose", "tools/loose.py"),
        ("", "source = '../csrc/main.cu'", "csrc/inner.cuh"),
        ("", "parts = ['csrc', 'main.cu']", "csrc/main.cu"),
        ("", "library = 'libours.so'", "build/libours.so"),
    ],
)
def test_an_edit_to_code_outside_the_hashed_files_shows(project, top, prepare, edited):
    path = project.write("bench/mine", top=top, prepare=prepare)
    before = loaded_environment(path)["imported_code"]
    assert loaded_environment(path)["imported_code"] == before
    write(project.root / edited, "# two")
    assert loaded_environment(path)["imported_code"] != before


@pytest.mark.parametrize("edited", ["far.py", "far/__init__.py"])
def test_a_folder_that_prepare_puts_on_the_path_is_searched(toy, tmp_path_factory, edited):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    write(elsewhere / edited, "# one")
    path = toy.write("mine", prepare=f"sys.path.insert(0, '{elsewhere}'); import far")
    before = loaded_environment(path)["imported_code"]
    write(elsewhere / edited, "# two")
    assert loaded_environment(path)["imported_code"] != before


def test_imported_code_is_named_with_the_commit_and_no_path(project):
    path = project.write("mine", top="import ours")
    [submission] = project.measure(path, commit="c1").submissions
    named, _, commit = submission.environment["imported_code"].partition(" at commit ")
    assert (named.partition(" (")[0], commit) == ("common, ours", "c1")


def test_hashed_files_and_absent_modules_are_no_imported_code(project):
    write(project.root / "bench/helper.py", "import json")
    write(project.root / "bench/mine.cu", '#include "cuda_fp16.h"')
    top = "from . import helper\nSOURCE = 'mine.cu'\ntry: import absent\nexcept ImportError: pass"
    assert loaded_environment(project.write("bench/mine", top=top)).keys() == {"numpy"}


def test_libraries_are_recorded_whichever_cases_load_them(toy):
    path = toy.write("mine", prepare="if size == 100: import scipy, pytest")
    small, large = (toy.measure(path, cases=[name]).submissions[0] for name in ("small", "large"))
    assert software_of(small.environment) == software_of(large.environment)
    assert small.environment["libraries"] == f"pytest {pytest.__version__}"
    assert "scipy" in small.environment


def test_a_library_that_pip_built_from_a_folder_is_known_by_its_contents(toy, monkeypatch):
    packages = toy.root / "site-packages"
    monkeypatch.setenv("PYTHONPATH", str(packages))
    write(packages / "ours-1.0.dist-info/METADATA", "Name: ours\nVersion: 1.0\n")
    write(packages / "ours-1.0.dist-info/top_level.txt", "ours\n")
    write(packages / "ours.py", "# one")
    path = toy.write("mine", top="import ours")
    assert loaded_environment(path)["libraries"] == "ours 1.0"
    write(packages / "ours-1.0.dist-info/direct_url.json", "{}")
    before = loaded_environment(path)["libraries"]
    write(packages / "ours.py", "# two")
    assert loaded_environment(path)["libraries"] not in (before, "ours 1.0")


@pytest.mark.parametrize("kernel", sorted(path.parent for path in BUNDLED.glob("*/reference.py")))
def test_no_bundled_implementation_goes_stale_with_every_commit(kernel):
    found = {}
    for path in kernel.glob("implementations/*/[!_]*.py"):
        device = "cpu" if path.parent.name == "cpu" else "emulated"
        try:
            found[path] = loaded_environment(path, device).get("imported_code")
        except CaseFailure:
            continue  # It needs PyTorch, or more of CuPy than is emulated.
    assert len(found) >= 4
    assert set(found.values()) == {None}


@pytest.mark.parametrize("edit", ["SCALE = 2", "SCALE = ("])
def test_an_edit_of_imported_code_is_a_draft_even_if_it_does_not_load(toy, edit):
    (toy.root / "ours.py").write_text("SCALE = 1")
    mine = toy.write("mine", top=f"sys.path.append('{toy.root}'); import ours")
    commit_all(toy.root)
    (toy.root / "ours.py").write_text(edit)
    runs = toy.measure(mine, toy.folder / "implementations/cpu/plain.py").submissions
    assert [run.commit.branch.startswith("main (draft") for run in runs] == [True, False]


def test_a_package_of_ones_own_is_read_once_with_the_data_that_it_names(tmp_path, monkeypatch):
    (package := tmp_path / "large_package").mkdir()
    (package / "table.json").write_text("[]")
    (package / "__init__.py").write_text("TABLE = 'table.json'")
    for number in range(30):
        (package / f"m{number}.py").write_text(f"import large_package\nfrom . import m{number + 1}")
    (mine := tmp_path / "mine.py").write_text("import large_package")
    monkeypatch.syspath_prepend(tmp_path)
    parsed, parse = [], ast.parse
    monkeypatch.setattr(ast, "parse", lambda *given: parsed.append(1) or parse(*given))
    files, _ = own_code(mine)
    monkeypatch.undo()
    assert files == {mine, *package.iterdir()}
    assert len(parsed) < 3 * len(files)
