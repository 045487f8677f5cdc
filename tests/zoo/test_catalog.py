import json

import numpy as np
import pytest

from zoo.cases import Tolerance
from zoo.cases.case_file import parse_cases
from zoo.catalog import find_kernel, kernel_paths
from zoo.errors import InputError
from zoo.problems.loading import load_module
from zoo.problems.reference import Reference

REFERENCE = """
def reference(case, inputs):
    return {"y": inputs["x"] * inputs["a"]}

def random_inputs(case, inputs, rng):
    return {"x": rng.normal(size=3), "a": 99}
"""
CASE = {
    "name": "three",
    "inputs": {
        "x": {"dtype": "float32", "shape": [3], "data": {"kind": "values", "values": [1, 2, 3]}},
        "a": {"dtype": "float32", "shape": [], "data": {"kind": "constant", "value": 2}},
    },
    "outputs": {"y": {"dtype": "float32", "shape": [3]}},
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    path = tmp_path / "scale"
    (path / "implementations" / "cuda").mkdir(parents=True)
    (path / "kernel.toml").write_text("[tolerances.float32]\nrelative = 1e-6\n")
    (path / "cases.json").write_text(json.dumps({"cases": [CASE]}))
    (path / "reference.py").write_text(REFERENCE)
    monkeypatch.setenv("ZOO_KERNEL_PATH", str(tmp_path))
    return path


def test_a_users_folder_joins_the_bundled_ones(folder):
    for name in ("fast.py", "_shared.py", "fast.cu"):
        (folder / "implementations" / "cuda" / name).touch()
    kernel = find_kernel("scale")
    assert {"scale", "nms"} <= kernel_paths().keys()
    assert kernel.tolerances == {"float32": Tolerance(relative=1e-6)}
    assert list(kernel.implementations("emulated")) == ["fast"]
    assert kernel.implementations("cpu") == {}


def test_one_file_serves_every_device_that_has_none_of_that_name(folder):
    shared = folder / "implementations"
    for name in ("both.py", "fast.py", "cuda/fast.py"):
        (shared / name).write_text("def prepare(case): ...")
    kernel, both = find_kernel("scale"), {"both": shared / "both.py"}
    assert kernel.implementations("cpu") == both | {"fast": shared / "fast.py"}
    assert kernel.implementations("emulated") == both | {"fast": shared / "cuda/fast.py"}


def test_code_that_the_devices_files_share_is_no_implementation(folder):
    shared = folder / "implementations"
    for name in ("common.py", "linked.py", "loaded.py"):
        (shared / name).write_text("def prepare(case): ...")
    (shared / "tiles.py").write_text("def prepare_tiles(): ...")
    (shared / "cuda/a.py").write_text("sys.path.append(ABOVE)\nfrom common import prepare")
    (shared / "cuda/b.py").symlink_to("../linked.py")
    (shared / "cuda/c.py").write_text('run_path(Path(__file__).parent / "../loaded.py")')
    kernel = find_kernel("scale")
    assert (list(kernel.implementations("cuda")), kernel.implementations("cpu")) == ([*"abc"], {})


def test_an_unknown_kernel_lists_the_known_ones(folder):
    with pytest.raises(InputError, match=r'no kernel "scal"; known kernels: .*scale'):
        find_kernel("scal")


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("title = ", "not valid TOML"),
        ("title = 3", "title: must be text"),
        ("[baselines]\ngpu = 'x'", "baselines.gpu: is not one of cpu, cuda"),
        ("[tolerances.float32]\nrelative = -1", "float32.relative: must be a number"),
    ],
)
def test_a_bad_manifest_names_the_field(folder, manifest, message):
    (folder / "kernel.toml").write_text(manifest)
    with pytest.raises(InputError, match=f"kernel.toml: .*{message}"):
        find_kernel("scale")


def test_fresh_inputs_keep_their_dtype_and_the_scalars(folder):
    kernel = find_kernel("scale")
    reference, [case] = Reference(kernel), kernel.cases
    inputs = reference.inputs(case)
    fresh = reference.random_inputs(case, inputs, np.random.default_rng(0))
    assert reference.outputs(case, inputs)["y"].tolist() == [2, 4, 6]
    assert (fresh["a"], fresh["x"].dtype) == (2, np.float32)
    assert fresh["x"].tolist() != [1, 2, 3]


def test_a_faulty_reference_is_blamed_with_the_case(folder):
    (folder / "reference.py").write_text(REFERENCE.replace('inputs["x"] *', 'inputs["x"][:2] *'))
    kernel = find_kernel("scale")
    reference, [case] = Reference(kernel), kernel.cases
    with pytest.raises(InputError, match=r'case "three": .*reference: gave y the shape \[2\]'):
        reference.outputs(case, reference.inputs(case))


def test_a_file_named_after_a_library_imports_the_library_and_its_neighbours(tmp_path):
    (tmp_path / "_shared.py").write_text("SIZE = 3")
    (tmp_path / "numpy.py").write_text(
        "import numpy\nfrom . import _shared\nTOTAL = numpy.ones(_shared.SIZE).sum()"
    )
    assert load_module(tmp_path / "numpy.py").TOTAL == 3


def advice(name):
    with pytest.raises(InputError, match="there is no kernel") as refusal:
        find_kernel(str(name))
    return str(refusal.value).partition(". ")[2]


@pytest.mark.parametrize("listed", ["..", "."])
def test_a_folder_on_the_path_is_told_what_it_lacks(folder, monkeypatch, listed):
    monkeypatch.setenv("ZOO_KERNEL_PATH", str(folder / listed))
    assert find_kernel("scale").path == folder
    (folder / "kernel.toml").rename(folder / "Kernel.tml")
    assert advice("scale") == f"{folder} has no kernel.toml; rename Kernel.tml"
    (folder / "Kernel.tml").unlink()
    assert advice("scale") == f"{folder} has no kernel.toml; new_kernel writes one to copy"


@pytest.mark.parametrize("given", ["scale/", "./scale", "scale/kernel.toml", "{folder}"])
def test_a_path_in_place_of_a_name_is_told_the_name(folder, monkeypatch, given):
    monkeypatch.chdir(folder.parent)
    use_name = "Give the folder's name alone: --kernel scale"
    assert advice(given.format(folder=folder)) == use_name
    monkeypatch.delenv("ZOO_KERNEL_PATH")
    add = f"Add {folder.parent} to ZOO_KERNEL_PATH"
    assert advice(given.format(folder=folder)) == f"{add}. {use_name}"
    assert advice("scale") == add


def test_a_kernel_one_folder_too_deep_is_found(folder):
    inner = folder.rename(folder.with_name("moved"))
    folder.mkdir()
    inner.rename(folder / "scale")
    assert advice("scale").endswith(f"is {folder / 'scale'}. Add {folder} to ZOO_KERNEL_PATH")


def test_a_misspelt_name_or_path_is_pointed_out(folder, monkeypatch):
    assert advice("scael") == "Did you mean scale?"
    monkeypatch.setenv("ZOO_KERNEL_PATH", f"{folder}s")
    assert advice("scale") == f"ZOO_KERNEL_PATH names {folder}s, which is not a folder"


@pytest.mark.parametrize("name", ["", "other", "x" * 5000, "a\0b"], ids=range(4))
def test_any_other_name_gets_the_general_advice(folder, name):
    assert advice(name).startswith("For one of your own")


def test_a_misspelt_case_file_is_pointed_out(folder):
    (folder / "cases.json").rename(folder / "case.json")
    with pytest.raises(InputError, match=r"scale has no cases\.json; rename case\.json"):
        len(find_kernel("scale").cases)


def hash_after(folder, file, text):
    (folder / file).write_text(text)
    return find_kernel("scale").problem_hash()


def test_the_hash_is_the_same_under_every_python_and_release(folder):
    code = """
class Data:
    def __call__(self, n, /, *more, kind=b"x", **rest):
        match n:
            case [0, *others] if (size := len(others)) > 0xFF:
                return f"{n!r:>{size}}{kind} µ" "!", 1e-3, 2j, ..., None
        return [lambda: i async for i in more][::2]
"""
    assert hash_after(folder, "reference.py", REFERENCE + code) == "77b19613204fb8eb"


def test_comments_docstrings_and_cases_with_the_kernels_tolerance_leave_the_hash(folder):
    before = find_kernel("scale").problem_hash()
    worded = REFERENCE.replace("inputs):\n", 'inputs):  # why\n    """What."""\n\n')
    assert hash_after(folder, "reference.py", f'"""Scaling."""\n{worded}') == before
    assert hash_after(folder, "_unused.py", "A = 1") == before
    more = {"cases": [CASE, CASE | {"name": "other", "attrs": {"k": 1}}]}
    assert hash_after(folder, "cases.json", json.dumps(more)) == before


def test_the_reference_its_generators_and_every_tolerance_change_the_hash(folder):
    own = json.dumps({"cases": [CASE | {"tolerances": {"float32": {"relative": 0.5}}}]})
    found = [
        find_kernel("scale").problem_hash(),
        find_kernel("scale").problem_hash(parse_cases(own.replace("0.5", "0.25"))),
        hash_after(folder, "reference.py", REFERENCE.replace("*", "+")),
        hash_after(folder, "reference.py", f"from ._data import draw\n{REFERENCE}"),
        hash_after(folder, "_data.py", "def draw(): return 1"),
        hash_after(folder, "_data.py", "def draw(): return 2"),
        hash_after(folder, "kernel.toml", "[tolerances.float32]\nrelative = 1e-7"),
        hash_after(folder, "cases.json", own),
        # As --cases gives them, without the tolerance that the folder's case has.
        find_kernel("scale").problem_hash(parse_cases(json.dumps({"cases": [CASE]}))),
    ]
    assert len(set(found)) == len(found)
    assert find_kernel("scale").problem_hash(parse_cases(own)) == found[-2]


@pytest.mark.parametrize("name", ["X", "a", "y"])
def test_scratch_names_an_input_that_is_an_array(folder, name):
    hash_after(folder, "kernel.toml", f'scratch = ["{name}"]')
    with pytest.raises(InputError, match=f'scratch: "{name}" is no array input.*there are: x'):
        find_kernel(folder.name).cases  # noqa: B018


@pytest.mark.parametrize(
    ("name", "ending"), [("cupy", ""), ("CuPyy", 'Did you mean "cupy"?'), ("mkl", "It has cupy.")]
)
def test_a_baseline_that_the_folder_lacks_is_a_warning(folder, name, ending):
    (folder / "implementations" / "cuda" / "cupy.py").touch()
    (folder / "kernel.toml").write_text(f'[baselines]\ncuda = "{name}"\ncpu = "numpy"')
    kernel = find_kernel("scale")
    assert kernel.baseline_warning("emulated").rpartition("name. ")[2] == ending
    assert kernel.baseline_warning("cpu") == ""


def test_what_is_forbidden_is_part_of_the_problem(folder):
    lists = ["", "forbidden = []", 'forbidden = ["torch.sort"]']
    lists += ['forbidden = ["torch.sort", "fla"]', 'forbidden = ["fla", "torch.sort", "fla"]']
    seen = [
        (hash_after(folder, "kernel.toml", text), find_kernel(folder.name).problem_terms()["code"])
        for text in lists
    ]
    for each in zip(*seen, strict=True):
        assert [each.index(value) for value in each] == [0, 0, 2, 3, 3]


@pytest.mark.parametrize("name", ['"import fla"', '".topk("', '""', "3"])
def test_forbidden_takes_names_and_no_other_text(folder, name):
    with pytest.raises(InputError, match=r'forbidden: ".*" is no name such as "torch\.topk"'):
        hash_after(folder, "kernel.toml", f"forbidden = [{name}]")
