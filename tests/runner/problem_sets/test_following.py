"""A folder's cases and settings follow an edit of its `Model`."""

import json
from argparse import Namespace
from contextlib import nullcontext

import pytest

from runner.cli import new_kernel, run_benchmarks, selection
from runner.devices.discovery import find_devices
from runner.problem_sets import following
from runner.problem_sets.folders import write_folder
from runner.problem_sets.kernelbench import ModelFile
from runner.worker.attempt import plan_for
from tests.runner.conftest import command, write
from tests.runner.problem_sets.test_shapes import InThisProcess
from tests.runner.pytorch.problems import model
from zoo.cases import Tolerance
from zoo.catalog import find_kernel
from zoo.errors import InputError

OTHER = model("return (x + y).double()").replace("self, x", "self, x, y")
OTHER = OTHER.replace("[torch.rand(4, size)]", "[torch.rand(4, size), torch.rand(size)]")


@pytest.fixture
def folder(kernels, monkeypatch):
    monkeypatch.setattr(following, "Describer", lambda *_: nullcontext(InThisProcess()))
    assert command(new_kernel, "own", "--torch", "--into", kernels).status == 0
    return kernels / "own"


def chosen(**options):
    notes = []
    [kernel] = selection.kernels(Namespace(kernel="own", **options), notes.append)
    return kernel, "\n".join(notes)


def contents(folder):
    return {file.name: file.read_text() for file in folder.glob("*.*")}


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_new_folder_needs_no_run_for_its_cases(folder, monkeypatch):
    monkeypatch.setattr(following, "Describer", None)
    edit(folder / "problem.py", "PASSES", "# A remark.\nPASSES")
    kernel, notes = chosen(ssh="host")
    assert (len(kernel.cases), kernel.torch.has_weights, notes) == (8, True, "")


def test_the_templates_generated_files_are_those_of_its_problem(pytorch, folder):
    """If not, delete its cases.json, and copy both files back after `run_benchmarks --list`."""
    shipped = contents(folder)
    (folder / "cases.json").unlink()
    write(folder / "derived.json", "<<<<<<< a merge")
    chosen()
    assert contents(folder) == shipped


def test_cases_and_settings_follow_but_what_the_user_set_stays(pytorch, folder):
    edit(folder / "kernel.toml", "# float32 = { relative = 1e-4", "float32 = { relative = 0.5")
    manifest = contents(folder)["kernel.toml"]
    write(folder / "cases.json", json.dumps(json.loads(contents(folder)["cases.json"]), indent=4))
    write(folder / "problem.py", OTHER)
    _, notes = chosen()
    assert "cases.json anew" in notes
    assert "derived.json; keep your own in kernel.toml" in notes
    kernel = find_kernel("own")
    assert [list(case.signature.inputs) for case in kernel.cases] == [["x", "y"]]
    assert (kernel.signature[:3], kernel.torch.has_weights) == (("x", "y", "output"), False)
    assert kernel.tolerances == {"float32": Tolerance(0.5, 1e-4), "float64": Tolerance(1e-4, 1e-4)}
    assert (contents(folder)["kernel.toml"], chosen()[1]) == (manifest, "")


def test_cases_that_were_edited_by_hand_stay_and_each_run_says_that_they_lag(pytorch, folder):
    edit(folder / "cases.json", "M32-N1024-float32", "mine")
    assert chosen()[1] == ""
    write(folder / "problem.py", OTHER)
    for _ in range(2):
        kernel, notes = chosen()
        assert (kernel.cases[0].name, kernel.torch.has_weights) == ("mine", False)
        assert "was edited by hand" in notes
    (folder / "cases.json").unlink()
    assert [case.name for case in chosen()[0].cases] == ["published"]


def test_a_sandboxed_or_remote_run_refuses_stale_cases_and_writes_nothing(folder):
    write(folder / "problem.py", OTHER)
    before, [cpu] = contents(folder), find_devices("cpu")
    job = {"kernel": "own", "implementations": [], "preset": "", "device": cpu.model.name}
    for run in (lambda: chosen(ssh="a"), lambda: chosen(sandbox=True), lambda: plan_for(job, cpu)):
        with pytest.raises(InputError, match="run_benchmarks --kernel own --list"):
            run()
    assert contents(folder) == before


@pytest.mark.parametrize("keeps_model", [False, True])
def test_a_function_with_cases_of_its_own_is_left_alone(folder, keeps_model):
    template = contents(folder)["problem.py"]
    write(folder / "problem.py", template * keeps_model + "def run(alpha, x, y): return x + y")
    kernel, notes = chosen()
    assert ("put its shapes in" in notes, kernel.cases[0].name) == (True, "small")
    edit(folder / "cases.json", "small", "mine")
    kernel, notes = chosen(ssh="host")
    assert (kernel.cases[0].name, kernel.torch.is_model, kernel.signature) == ("mine", False, ())
    assert (kernel.tolerances["float32"], notes) == (Tolerance(1e-5, 1e-5), "")


def test_an_imported_model_follows_too(pytorch, folder, tmp_path):
    source = write(tmp_path / "it.py", model("return x.sin()"))
    write_folder(ModelFile(source).folder(InThisProcess())[0], folder.with_name("it"))
    write(folder.with_name("it") / "shapes.py", "SHAPES = [{'size': 8}]")
    assert "size8" in command(run_benchmarks, "--kernel", "it", "--device", "cpu", "--list").out


def test_the_example_passes_on_a_dtype_that_was_added(pytorch, kernels):
    command(new_kernel, "own", "--torch", "--into", kernels)
    edit(kernels / "own/problem.py", "[torch.float32, torch.bfloat16]", "[torch.float16]")
    flags = ("--device", "emulated", "--case", "M32-*", "--output", "-", "--implementation")
    ran = command(run_benchmarks, "--kernel", "own", *flags, kernels / "own/example.py")
    found = [case["accept_reason"] for case in ran.documents["example"]["cases"]]
    assert (found, find_kernel("own").cases[0].dtype) == (["ok", "ok"], "float16")
