"""A data folder that cannot be used is told before measuring, to the runs that need it."""

import json

import pytest

from tests.servers import installation
from tests.zoo.importers.reading import FILES

SMALL = ("--kernel", "toy", "--device", "cpu", "--case", "small")


@pytest.fixture
def file(toy, monkeypatch):
    """It stands where the data folder should be."""
    (toy.root / "file").touch()
    monkeypatch.setenv("ZOO_DATA_DIR", str(toy.root / "file"))
    return toy.root / "file"


@pytest.mark.parametrize(
    ("folder", "cause"),
    [
        ("file", "file is not a folder"),
        ("file/below", "file is not a folder"),
        ("data", "data/results is not a folder"),
        # Unlike a folder of mode 555, this one is closed to root too.
        ("/proc", "/proc cannot be written"),
        ("x" * 300, "File name too long"),
    ],
    ids=["file", "under a file", "file inside", "read-only", "long name"],
)
def test_it_is_told_before_anything_runs(toy, run_toy, file, monkeypatch, folder, cause):
    (toy.root / "data").mkdir()
    (toy.root / "data" / "results").touch()
    monkeypatch.setenv("ZOO_DATA_DIR", str(toy.root / folder))
    ran = run_toy()
    assert (ran.status, ran.out, "Measuring" in ran.err) == (2, "", False)
    assert cause in ran.err
    assert "ZOO_DATA_DIR" in ran.err


def test_the_check_makes_no_folder(toy, run_toy):
    assert run_toy("--case", "nope").status == 2
    assert not (toy.root / "data").exists()


def test_a_run_that_saves_nothing_there_works(toy, run_toy, file):
    ran = run_toy("--case", "small", "--no-upload", "--output", "-")
    assert (ran.status, list(ran.documents)) == (0, ["plain"])
    copy = toy.write("copy", "y[...] = x * factor")
    assert run_toy("--case", "small", "--device", "emulated", "--implementation", copy).status == 0


def test_commands_need_it_for_this_installation_and_not_for_a_server(toy, file):
    env = {"ZOO_DATA_DIR": str(file), "ZOO_KERNEL_PATH": toy.env["ZOO_KERNEL_PATH"]}
    with installation(toy.root, sqlite=True) as zoo:
        for command in (["run_benchmarks", *SMALL], ["import_results", FILES / "tvm.csv"]):
            done = zoo.manage(*command, check=False, **env)
            assert (done.returncode, done.stdout) == (2, "")
            assert done.stderr.startswith("error: the data folder cannot be used")
        shown = zoo.manage("import_results", FILES / "tvm.csv", "--no-upload", **env)
        assert "error" not in shown.stderr

        env |= {"ZOO_TOKEN": zoo.token, "ZOO_SERVER": zoo.start().url}
        done = zoo.manage("run_benchmarks", *SMALL, "--output", "-", **env)
        assert done.stderr.startswith("warning: the results cannot be saved if their upload fails")
        [row] = zoo.get("submissions", kernel="toy")["results"]
        assert zoo.get(f"submissions/{row['id']}/document") == json.loads(done.stdout)
